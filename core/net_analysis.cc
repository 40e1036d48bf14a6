#include "core/net_analysis.h"

#include <memory>
#include <string_view>
#include <utility>

#include "proto/net.pb.h"

namespace portafilter {
namespace {

bool Accumulates(const Schema& schema, const OperatorDef& op, int output) {
  if (!schema.accumulates) return false;
  const auto args =
      CheckDefinition(schema, std::make_shared<const OperatorDef>(op));
  return args.ok() && schema.accumulates(*args, output);
}

}  // namespace

NetInputs InputsOf(const Registry& registry, const NetDef& net) {
  NetInputs inputs;
  std::set<std::string_view> seen;
  std::set<std::string_view> written;
  for (const OperatorDef& op : net.op()) {
    const auto found = registry.FindSchema(op.type());
    const Schema* schema = found.ok() ? *found : nullptr;
    for (int i = 0; i < op.input_size(); ++i) {
      const std::string& blob = op.input(i);
      if (seen.insert(blob).second) inputs.required.push_back(blob);
      if (schema != nullptr && !schema->inputs.empty() &&
          PortAt(schema->inputs, i).holds_sizes && !written.contains(blob)) {
        inputs.sizes.insert(blob);
      }
    }
    for (int i = 0; i < op.output_size(); ++i) {
      written.insert(op.output(i));
      if (seen.insert(op.output(i)).second && schema != nullptr &&
          Accumulates(*schema, op, i)) {
        inputs.optional.push_back(op.output(i));
      }
    }
  }
  for (const std::string& blob : net.external_output()) {
    if (seen.insert(blob).second) inputs.required.push_back(blob);
  }
  return inputs;
}

std::vector<std::string> OutputsOf(const NetDef& net) {
  if (net.external_output_size() > 0 || net.op().empty()) {
    return {net.external_output().begin(), net.external_output().end()};
  }
  const OperatorDef& last = *net.op().rbegin();
  if (last.output().empty()) return {};
  return {last.output(0)};
}

void InheritDeviceOption(NetDef& net) {
  if (!net.has_device_option()) return;
  for (OperatorDef& op : *net.mutable_op()) {
    DeviceOption merged = net.device_option();
    merged.MergeFrom(op.device_option());
    *op.mutable_device_option() = std::move(merged);
  }
}

}  // namespace portafilter
