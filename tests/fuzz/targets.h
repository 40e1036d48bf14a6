// What tools/fuzz runs. A target takes any bytes, and aborts on a fault.
#ifndef PORTAFILTER_TESTS_FUZZ_TARGETS_H_
#define PORTAFILTER_TESTS_FUZZ_TARGETS_H_

#include <string_view>

#include "core/registry.h"

namespace portafilter {

// Bad input is never an internal error.
void CheckBlamesTheInput(const Status& status);

// Reads a net file and makes its operators.
void FuzzNetFile(const Registry& registry, std::string_view bytes);

// Imports a model, and runs it on zeros at two sizes.
void FuzzOnnx(const Registry& registry, std::string_view bytes);

void FuzzTensorFile(const Registry& registry, std::string_view bytes);

// A problem, a layer list and --op_args.
void FuzzText(const Registry& registry, std::string_view bytes);

// Lets the bytes choose operators, arguments and inputs. Then makes the net,
// runs it on the CPU, optimizes it and differentiates it.
void FuzzNets(const Registry& registry, std::string_view bytes);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_FUZZ_TARGETS_H_
