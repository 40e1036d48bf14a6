// Small CPU operators, for testing the core apart from the built-in ones.
#ifndef PORTAFILTER_TESTS_CORE_TOY_OPERATORS_H_
#define PORTAFILTER_TESTS_CORE_TOY_OPERATORS_H_

#include <functional>
#include <string>
#include <vector>

#include "core/registry.h"
#include "tests/support/values.h"

namespace portafilter {

// One element of the output, from that element of each input. An accumulating
// operator also gets the output's old value, last.
using ToyFunction = std::function<double(const Arguments&, const Values&)>;

// An element-wise operator that may overwrite its first input.
Schema ToySchema(const std::string& type,
                 const std::vector<std::string>& inputs = {"X"});
OperatorFactory ToyFactory(ToyFunction function);
void AddToy(Registry& registry, const Schema& schema, ToyFunction function);

// Y = forward(X), whose gradient operator gives dX = slope(X) * dY.
void AddToyWithGradient(Registry& registry, const std::string& type,
                        const std::function<double(double)>& forward,
                        const std::function<double(double)>& slope);

// Scale (`factor`, 2 by default), Square, Ramp (a Relu) and Sum have gradients.
// Floor has none. Tally adds X to its output, if `accumulate` is set.
void AddToyOperators(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_CORE_TOY_OPERATORS_H_
