#include "core/backward.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "core/gradient.h"
#include "core/operator_instance.h"

namespace portafilter {
namespace {

// Hands out blob names that a net does not use.
class NameSupply {
 public:
  explicit NameSupply(const NetDef& net) {
    Reserve(net.external_input());
    Reserve(net.external_output());
    for (const OperatorDef& op : net.op()) {
      Reserve(op.input());
      Reserve(op.output());
    }
  }

  // `base` itself, or else base_2, base_3...
  std::string Take(const std::string& base) {
    std::string name = base;
    while (!taken_.insert(name).second) {
      name = StrCat(base, "_", ++clashes_[base] + 1);
    }
    return name;
  }

 private:
  void Reserve(const auto& names) { taken_.insert(names.begin(), names.end()); }

  std::set<std::string> taken_;
  std::map<std::string, int> clashes_;
};

// Renaming would hide a forbidden in-place use, and would restart a sum.
Status CheckRenamable(const Registry& registry, const OperatorDef& op) {
  PF_ASSIGN_OR_RETURN(const Schema* schema, registry.FindSchema(op.type()));
  PF_ASSIGN_OR_RETURN(
      const Arguments args,
      CheckDefinition(*schema, std::make_shared<const OperatorDef>(op)));
  for (int i = 0; schema->accumulates && i < op.output_size(); ++i) {
    if (schema->accumulates(args, i)) {
      return Unsupported("it accumulates into '", op.output(i),
                         "', so it has no gradient");
    }
  }
  return OkStatus();
}

// Walks from the outputs to the inputs of a net that overwrites nothing.
class BackwardWriter {
 public:
  BackwardWriter(const NetDef& forward, const std::vector<std::string>& wanted,
                 NetDef* backward)
      : names_(forward),
        varying_(wanted.begin(), wanted.end()),
        backward_(backward) {
    for (const OperatorDef& op : forward.op()) {
      for (const std::string& blob : op.input()) ++flows_[blob].uses;
      if (Varies(op)) varying_.insert(op.output().begin(), op.output().end());
    }
    for (const std::string& blob : forward.external_output()) {
      ++flows_[blob].uses;
    }
  }

  // Returns the blob that the caller feeds.
  std::string Seed(const std::string& output) {
    return flows_[output].parts.emplace_back(NameForPart(output));
  }

  Status Differentiate(const Registry& registry, const OperatorDef& op) {
    if (!Varies(op)) return OkStatus();
    std::vector<std::string> incoming;
    for (const std::string& blob : op.output()) incoming.push_back(Total(blob));
    if (std::count(incoming.begin(), incoming.end(), "") == op.output_size()) {
      return OkStatus();
    }
    std::vector<std::string> proposed;
    for (const std::string& blob : op.input()) {
      proposed.push_back(NameForPart(blob));
    }
    PF_ASSIGN_OR_RETURN(
        const std::vector<std::string> outgoing,
        AppendGradient(registry, op, incoming, proposed, *backward_));
    for (int i = 0; i < op.input_size(); ++i) {
      if (outgoing[i].empty()) continue;
      Flow& flow = flows_[op.input(i)];
      flow.parts.push_back(outgoing[i]);
      flow.reader = &op;
    }
    return OkStatus();
  }

  // The blob's whole gradient, or empty. All its readers must be done.
  std::string Total(const std::string& blob) {
    Flow& flow = flows_[blob];
    if (flow.parts.size() > 1) {
      OperatorDef& sum = *backward_->add_op();
      sum.set_type("Sum");
      sum.set_is_gradient_op(true);
      sum.mutable_input()->Assign(flow.parts.begin(), flow.parts.end());
      sum.add_output(names_.Take(blob + "_grad"));
      if (flow.reader != nullptr && flow.reader->has_device_option()) {
        *sum.mutable_device_option() = flow.reader->device_option();
      }
      flow.parts = {sum.output(0)};
    }
    return flow.parts.empty() ? "" : flow.parts[0];
  }

 private:
  // The gradients that flow back into one blob.
  struct Flow {
    int uses = 0;
    std::vector<std::string> parts;
    const OperatorDef* reader = nullptr;
  };

  bool Varies(const OperatorDef& op) const {
    return std::any_of(op.input().begin(), op.input().end(),
                       [&](auto& blob) { return varying_.contains(blob); });
  }

  std::string NameForPart(const std::string& blob) {
    return names_.Take(blob + (flows_[blob].uses > 1 ? "_grad_part" : "_grad"));
  }

  NameSupply names_;
  std::set<std::string> varying_;  // The blobs that depend on a wanted one.
  std::map<std::string, Flow> flows_;
  NetDef* backward_;
};

}  // namespace

StatusOr<NetDef> WithoutOverwrites(const Registry& registry, NetDef net) {
  NameSupply names(net);
  std::map<std::string, std::string> current;
  const auto read = [&](std::string& blob) {
    blob = current.try_emplace(blob, blob).first->second;
  };
  for (OperatorDef& op : *net.mutable_op()) {
    PF_RETURN_IF_ERROR(
        CheckRenamable(registry, op).WithContext(DescribeOperator(op)));
    for (std::string& blob : *op.mutable_input()) read(blob);
    for (std::string& blob : *op.mutable_output()) {
      const auto [entry, is_first] = current.try_emplace(blob, blob);
      if (!is_first) blob = entry->second = names.Take(blob);
    }
  }
  for (std::string& blob : *net.mutable_external_output()) read(blob);
  return net;
}

StatusOr<Backward> BuildBackward(const Registry& registry, NetDef net,
                                 const std::vector<std::string>& wanted) {
  if (net.external_output().empty()) {
    return InvalidArgument("the net has no external_output to differentiate");
  }
  Backward result;
  PF_ASSIGN_OR_RETURN(result.forward,
                      WithoutOverwrites(registry, std::move(net)));
  const NetDef& forward = result.forward;
  if (forward.has_device_option()) {
    *result.backward.mutable_device_option() = forward.device_option();
  }
  BackwardWriter writer(forward, wanted, &result.backward);
  for (const std::string& blob : forward.external_output()) {
    result.output_gradients.push_back(writer.Seed(blob));
  }
  for (auto op = forward.op().rbegin(); op != forward.op().rend(); ++op) {
    PF_RETURN_IF_ERROR(writer.Differentiate(registry, *op));
  }
  for (const std::string& blob : wanted) {
    std::string gradient = writer.Total(blob);
    if (!gradient.empty()) result.gradients[blob] = std::move(gradient);
  }
  return result;
}

}  // namespace portafilter
