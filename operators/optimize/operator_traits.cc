#include "operators/optimize/operator_traits.h"

#include "operators/builtin.h"

namespace portafilter {

bool IsBuiltIn(const Registry& registry, const std::string& type) {
  static auto* const ours = new Registry;
  static const bool filled = RegisterBuiltinOperators(*ours).ok();
  for (const DeviceType device : {DeviceType::kCpu, DeviceType::kCuda}) {
    if (registry.Engines(type, device) != ours->Engines(type, device)) {
      return false;
    }
  }
  return filled && ours->FindSchema(type).ok();
}

bool DrawsRandomValues(const Arguments& args) {
  const std::string& type = args.type();
  return type == "UniformFill" || type == "GaussianFill" ||
         type == "XavierFill" || type == "MSRAFill" ||
         (type == "Dropout" && !args.Bool("is_test"));
}

bool IsReplayable(const Arguments& args) {
  // The first kind copies from the host, and the second waits for its labels.
  return !args.type().starts_with("GivenTensor") &&
         !args.type().starts_with("SoftmaxWithLoss") &&
         !DrawsRandomValues(args);
}

}  // namespace portafilter
