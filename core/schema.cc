#include "core/schema.h"

#include <algorithm>
#include <bit>
#include <set>
#include <string_view>
#include <utility>

#include "proto/net.pb.h"

namespace portafilter {
namespace {

Status CheckArity(const std::vector<Port>& ports, int count,
                  std::string_view kind) {
  const auto least = std::find_if(ports.begin(), ports.end(),
                                  [](const Port& p) { return p.optional; }) -
                     ports.begin();
  const bool unbounded = !ports.empty() && ports.back().repeated;
  if (count >= least && (unbounded || count <= std::ssize(ports))) {
    return OkStatus();
  }
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  std::string range = StrCat(least);
  if (unbounded) {
    range += " or more";
  } else if (least < std::ssize(ports)) {
    range += StrCat(" to ", ports.size());
  }
  return InvalidArgument("expected ", range, " ", kind, " (",
                         StrJoin(names, ", "), "), but got ", count);
}

Status CheckAliasing(const Schema& schema, const OperatorDef& def) {
  std::set<std::string_view> written;
  for (int out = 0; out < def.output_size(); ++out) {
    const std::string& blob = def.output(out);
    if (!written.insert(blob).second) {
      return InvalidArgument("blob '", blob, "' is given for two outputs");
    }
    for (int in = 0; in < def.input_size(); ++in) {
      if (def.input(in) == blob &&
          !(schema.in_place && schema.in_place(in, out))) {
        return InvalidArgument("blob '", blob, "' is both input ",
                               PortAt(schema.inputs, in).name, " and output ",
                               PortAt(schema.outputs, out).name,
                               ", which cannot be computed in place");
      }
    }
  }
  return OkStatus();
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) {
  return out << spec.type << " " << ShapeToString(spec.shape);
}

double TensorSpec::NumberAt(size_t index) const {
  return IsFloat(type) ? std::bit_cast<double>(values[index])
                       : static_cast<double>(values[index]);
}

const Port& PortAt(const std::vector<Port>& ports, size_t index) {
  return ports[std::min(index, ports.size() - 1)];
}

StatusOr<Arguments> CheckDefinition(const Schema& schema,
                                    std::shared_ptr<const OperatorDef> def) {
  PF_RETURN_IF_ERROR(CheckArity(schema.inputs, def->input_size(), "inputs"));
  PF_RETURN_IF_ERROR(CheckArity(schema.outputs, def->output_size(), "outputs"));
  PF_RETURN_IF_ERROR(CheckAliasing(schema, *def));
  PF_ASSIGN_OR_RETURN(Arguments args,
                      Arguments::Parse(std::move(def), schema.args));
  if (schema.check) PF_RETURN_IF_ERROR(schema.check(args));
  return args;
}

StatusOr<TensorSpecs> InferOutputs(const Schema& schema, const Arguments& args,
                                   const TensorSpecs& inputs) {
  if (std::ssize(inputs) != args.num_inputs()) {
    return InvalidArgument("expected ", args.num_inputs(),
                           " input tensors, but got ", inputs.size());
  }
  PF_ASSIGN_OR_RETURN(TensorSpecs outputs, schema.infer(args, inputs));
  if (std::ssize(outputs) < args.num_outputs()) {
    return InternalError("shape inference gave ", outputs.size(), " of ",
                         args.num_outputs(), " outputs");
  }
  outputs.resize(args.num_outputs());
  for (size_t i = 0; i < outputs.size(); ++i) {
    PF_RETURN_IF_ERROR(
        CheckShape(outputs[i].shape)
            .WithContext("output ", PortAt(schema.outputs, i).name));
  }
  return outputs;
}

}  // namespace portafilter
