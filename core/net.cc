#include "core/net.h"

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "core/known_operators.h"
#include "core/net_analysis.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

// Returns the external outputs that are only external inputs.
StatusOr<std::vector<std::string>> CheckDataFlow(const NetDef& net) {
  const std::set<std::string_view> external(net.external_input().begin(),
                                            net.external_input().end());
  std::set<std::string_view> written;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& blob : op.input()) {
      if (!external.empty() && !external.contains(blob) &&
          !written.contains(blob)) {
        return InvalidArgument(DescribeOperator(op), ": input blob '", blob,
                               "' is neither an external_input nor written by "
                               "an earlier operator");
      }
    }
    written.insert(op.output().begin(), op.output().end());
  }
  std::vector<std::string> passed_through;
  for (const std::string& blob : net.external_output()) {
    if (written.contains(blob)) continue;
    if (!external.contains(blob)) {
      return InvalidArgument("no operator writes the external_output '", blob,
                             "'");
    }
    passed_through.push_back(blob);
  }
  return passed_through;
}

StatusOr<Device> DeviceOf(const OperatorDef& op) {
  const DeviceOption& option = op.device_option();
  switch (option.device_type()) {
    case static_cast<int>(DeviceType::kCpu):
      return Device::Cpu();
    case static_cast<int>(DeviceType::kCuda):
      return Device::Cuda(option.device_id());
    default:
      return Unsupported(DescribeOperator(op), ": device_type is ",
                         option.device_type(),
                         "; expected 0 (CPU) or 1 (CUDA)");
  }
}

}  // namespace

StatusOr<Net> Net::Create(const Registry& registry, NetDef def,
                          Workspace& workspace, const NetOptions& options) {
  return CatchExceptions([&]() -> StatusOr<Net> {
    InheritDeviceOption(def);
    const auto shared = std::make_shared<const NetDef>(std::move(def));
    PF_RETURN_IF_ERROR(CheckOperatorsKnown(registry, {{"", shared.get()}}));
    PF_ASSIGN_OR_RETURN(const auto passed_through, CheckDataFlow(*shared));

    Net net;
    for (const std::string& blob : passed_through) {
      net.passed_through_.emplace_back(blob, &workspace.GetOrCreate(blob));
    }
    for (const OperatorDef& op : shared->op()) {
      PF_ASSIGN_OR_RETURN(const Device device,
                          options.device ? *options.device : DeviceOf(op));
      PF_ASSIGN_OR_RETURN(
          OperatorInstance instance,
          OperatorInstance::Create(registry, {shared, &op}, device));
      Step& step = net.steps_.emplace_back(Step{std::move(instance)});
      for (const std::string& blob : op.input()) {
        step.inputs.push_back(&workspace.GetOrCreate(blob));
      }
      for (const std::string& blob : op.output()) {
        step.outputs.push_back(&workspace.GetOrCreate(blob));
      }
    }
    return net;
  });
}

Status Net::Run(Stream stream) {
  for (const auto& [name, blob] : passed_through_) {
    if (!blob->defined()) {
      return NotFound("external_output '", name,
                      "' was neither fed nor written");
    }
  }
  for (Step& step : steps_) {
    PF_RETURN_IF_ERROR(step.instance.Run(step.inputs, step.outputs, stream));
  }
  return OkStatus();
}

}  // namespace portafilter
