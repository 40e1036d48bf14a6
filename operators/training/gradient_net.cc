#include "operators/training/gradient_net.h"

#include <algorithm>
#include <utility>

#include "core/argument_editor.h"
#include "core/backward.h"
#include "core/net_analysis.h"

namespace portafilter {
namespace {

ArgumentEditor Append(const char* type, const std::string& input,
                      const std::string& output, NetDef& net) {
  OperatorDef& op = *net.add_op();
  op.set_type(type);
  op.add_input(input);
  op.add_output(output);
  return ArgumentEditor(&op);
}

// For each blob that `net` writes, the name of its last value in `renamed`.
std::map<std::string, std::string> LastValues(const NetDef& net,
                                              const NetDef& renamed) {
  std::map<std::string, std::string> names;
  for (int i = 0; i < net.op_size(); ++i) {
    for (int j = 0; j < net.op(i).output_size(); ++j) {
      names[net.op(i).output(j)] = renamed.op(i).output(j);
    }
  }
  return names;
}

Status CheckAmong(const std::string& blob,
                  const std::vector<std::string>& names,
                  const char* complaint) {
  if (std::count(names.begin(), names.end(), blob) > 0) return OkStatus();
  const auto nearest = NearestName(blob, names);
  return NotFound(complaint, " '", blob, "'",
                  nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
}

}  // namespace

StatusOr<GradientNet> BuildGradientNet(
    const Registry& registry, NetDef net, const std::string& loss,
    const std::vector<std::string>& parameters) {
  return CatchExceptions([&]() -> StatusOr<GradientNet> {
    net.clear_external_output();
    const std::vector<std::string> inputs = InputsOf(registry, net).required;
    std::vector<std::string> written;
    for (const OperatorDef& op : net.op()) {
      written.insert(written.end(), op.output().begin(), op.output().end());
    }
    PF_RETURN_IF_ERROR(CheckAmong(loss, written, "no operator writes"));
    for (const std::string& blob : parameters) {
      PF_RETURN_IF_ERROR(CheckAmong(blob, inputs, "the net has no input"));
    }

    net.add_external_output(loss);
    PF_ASSIGN_OR_RETURN(Backward parts,
                        BuildBackward(registry, net, parameters));
    if (parts.gradients.empty()) {
      return InvalidArgument("no gradient flows from '", loss,
                             "' to any parameter");
    }
    GradientNet result = {parts.forward, std::move(parts.gradients)};
    // Ones of the loss's type and shape, whatever those are.
    Append("Clip", parts.forward.external_output(0), parts.output_gradients[0],
           result.net)
        .SetFloat("min", 1)
        .SetFloat("max", 1);
    result.net.mutable_op()->MergeFrom(parts.backward.op());
    for (const auto& [blob, last] : LastValues(net, parts.forward)) {
      if (last != blob &&
          (blob == loss ||
           std::count(inputs.begin(), inputs.end(), blob) > 0)) {
        Append("Copy", last, blob, result.net);
      }
    }
    result.net.set_external_output(0, loss);
    for (const auto& [parameter, gradient] : result.gradients) {
      result.net.add_external_output(gradient);
    }
    return result;
  });
}

}  // namespace portafilter
