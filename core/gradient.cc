#include "core/gradient.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/operator_instance.h"
#include "core/registry.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

template <typename Blobs>
std::vector<std::string> GradientNames(const Blobs& blobs) {
  std::vector<std::string> names(blobs.begin(), blobs.end());
  for (std::string& name : names) name += "_grad";
  return names;
}

bool Reads(const NetDef& net, const std::string& blob) {
  return std::any_of(net.op().begin(), net.op().end(), [&](const auto& op) {
    return std::count(op.input().begin(), op.input().end(), blob) > 0;
  });
}

// The operator that makes the gradient of an output which nothing uses.
OperatorDef ZerosFor(const OperatorDef& op, int output,
                     const std::string& gradient) {
  OperatorDef zeros;
  zeros.set_type("ZerosLike");
  zeros.add_input(op.output(output));
  zeros.add_output(gradient);
  if (op.has_device_option()) {
    *zeros.mutable_device_option() = op.device_option();
  }
  zeros.set_is_gradient_op(true);
  return zeros;
}

}  // namespace

GradientBuilder::GradientBuilder(Arguments args,
                                 std::vector<std::string> output_gradients,
                                 std::vector<std::string> proposed, NetDef* net)
    : args_(std::move(args)),
      output_gradients_(std::move(output_gradients)),
      proposed_(std::move(proposed)),
      input_gradients_(proposed_.size()),
      net_(net) {}

const std::string& GradientBuilder::input(int index) const {
  return args_.def().input(index);
}

const std::string& GradientBuilder::output(int index) const {
  return args_.def().output(index);
}

const std::string& GradientBuilder::InputGradient(int index) {
  return input_gradients_[index] = proposed_[index];
}

void GradientBuilder::ReuseAsInputGradient(int index, const std::string& blob) {
  input_gradients_[index] = blob;
}

std::string GradientBuilder::Temporary(std::string_view purpose) const {
  return StrCat("_", StrJoin(output_gradients_, ""), "_", purpose);
}

ArgumentEditor GradientBuilder::Emit(std::string_view type,
                                     const std::vector<std::string>& inputs,
                                     const std::vector<std::string>& outputs) {
  OperatorDef* op = net_->add_op();
  *op = args_.def();
  op->set_type(std::string(type));
  op->mutable_input()->Assign(inputs.begin(), inputs.end());
  op->mutable_output()->Assign(outputs.begin(), outputs.end());
  op->clear_control_input();
  op->set_is_gradient_op(true);
  return ArgumentEditor(op);
}

StatusOr<std::vector<std::string>> AppendGradient(
    const Registry& registry, const OperatorDef& op,
    const std::vector<std::string>& output_gradients,
    const std::vector<std::string>& proposed, NetDef& net) {
  std::vector<std::string> input_gradients;
  const Status status = CatchExceptions([&]() -> Status {
    PF_ASSIGN_OR_RETURN(const Schema* schema, registry.FindSchema(op.type()));
    if (!schema->gradient) return Unsupported("it has no gradient");
    if (std::ssize(output_gradients) != op.output_size() ||
        std::ssize(proposed) != op.input_size() ||
        StrJoin(output_gradients, "").empty()) {
      return InvalidArgument(
          "a gradient needs a name for each input and output, and one for an "
          "output that is not empty");
    }
    PF_ASSIGN_OR_RETURN(
        const Arguments args,
        CheckDefinition(*schema, std::make_shared<const OperatorDef>(op)));
    NetDef emitted;
    const auto make = [&](const std::vector<std::string>& gradients) {
      emitted.Clear();
      GradientBuilder builder(args, gradients, proposed, &emitted);
      PF_RETURN_IF_ERROR(schema->gradient(builder));
      input_gradients = std::move(builder.input_gradients_);
      return OkStatus();
    };
    PF_RETURN_IF_ERROR(make(output_gradients));
    if (Reads(emitted, "")) {
      // Zeros alone would pass off a missing derivative as a zero one.
      if (std::none_of(output_gradients.begin(), output_gradients.end(),
                       [&](const std::string& blob) {
                         return !blob.empty() && Reads(emitted, blob);
                       })) {
        return Unsupported(
            "its gradient needs that of an output which nothing uses");
      }
      std::vector<std::string> filled = output_gradients;
      const std::string stem = StrCat("_", StrJoin(filled, ""), "_zeros_");
      for (size_t i = 0; i < filled.size(); ++i) {
        if (filled[i].empty()) filled[i] = StrCat(stem, i);
      }
      PF_RETURN_IF_ERROR(make(filled));
      for (int i = 0; i < op.output_size(); ++i) {
        if (output_gradients[i].empty() && Reads(emitted, filled[i])) {
          *net.add_op() = ZerosFor(op, i, filled[i]);
        }
      }
    }
    net.MergeFrom(emitted);
    return OkStatus();
  });
  if (!status.ok()) return status.WithContext(DescribeOperator(op));
  return input_gradients;
}

StatusOr<std::vector<std::string>> AppendGradient(const Registry& registry,
                                                  const OperatorDef& op,
                                                  NetDef& net) {
  return AppendGradient(registry, op, GradientNames(op.output()),
                        GradientNames(op.input()), net);
}

}  // namespace portafilter
