#include "core/known_operators.h"

#include <set>
#include <string>
#include <vector>

#include "proto/net.pb.h"

namespace portafilter {
namespace {

// A message for each unknown type that is not yet `listed`.
std::vector<std::string> ListUnknown(const Registry& registry,
                                     const NetDef& outermost,
                                     std::set<std::string_view>& listed) {
  std::vector<std::string> unknown;
  std::vector<const NetDef*> nets = {&outermost};
  for (size_t i = 0; i < nets.size(); ++i) {
    for (const OperatorDef& op : nets[i]->op()) {
      const Status found = registry.FindSchema(op.type()).status();
      // No schema can declare a net, so a known operator never runs one.
      if (found.ok()) continue;
      if (listed.insert(op.type()).second)
        unknown.emplace_back(found.message());
      for (const Argument& arg : op.arg()) {
        if (arg.has_n()) nets.push_back(&arg.n());
        for (const NetDef& inner : arg.nets()) nets.push_back(&inner);
      }
    }
  }
  return unknown;
}

}  // namespace

Status CheckOperatorsKnown(const Registry& registry,
                           std::initializer_list<LabelledNet> nets) {
  std::set<std::string_view> listed;
  std::vector<std::string> parts;
  for (const auto& [label, def] : nets) {
    if (def == nullptr) continue;
    const std::vector<std::string> unknown =
        ListUnknown(registry, *def, listed);
    if (unknown.empty()) continue;
    parts.push_back(
        StrCat(label, label.empty() ? "" : ": ", StrJoin(unknown, "; ")));
  }
  return parts.empty() ? OkStatus() : NotFound(StrJoin(parts, "; "));
}

}  // namespace portafilter
