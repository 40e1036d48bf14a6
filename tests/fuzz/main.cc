// libFuzzer's entry point. PORTAFILTER_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>
#include <map>

#include "glog/logging.h"
#include "operators/builtin.h"
#include "tests/fuzz/targets.h"

namespace portafilter {
namespace {

using Target = void (*)(const Registry&, std::string_view);

Target ChosenTarget() {
  const std::map<std::string_view, Target> targets = {
      {"net_file", FuzzNetFile},
      {"onnx", FuzzOnnx},
      {"tensor_file", FuzzTensorFile},
      {"text", FuzzText},
      {"nets", FuzzNets}};
  const char* name = std::getenv("PORTAFILTER_FUZZ_TARGET");
  const auto found = targets.find(name == nullptr ? "" : name);
  CHECK(found != targets.end()) << "PORTAFILTER_FUZZ_TARGET names no target";
  return found->second;
}

void Fuzz(std::string_view bytes) {
  static const Target target = ChosenTarget();
  static const Registry* const registry = [] {
    FLAGS_minloglevel = google::GLOG_ERROR;
    auto* filled = new Registry;
    CHECK(RegisterBuiltinOperators(*filled).ok());
    return filled;
  }();
  target(*registry, bytes);
}

}  // namespace
}  // namespace portafilter

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  portafilter::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
