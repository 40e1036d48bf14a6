#include "core/argument_overrides.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/argument_editor.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

using Overrides = std::map<std::string, std::string>;

std::optional<int64_t> ParseIntOrBool(const std::string& text) {
  const std::string lower = ToLower(text);
  if (lower == "true" || lower == "false") return lower == "true";
  return ParseInt(text);
}

template <typename T, typename Parser>
std::optional<std::vector<T>> ParseList(const std::string& text, Parser parse) {
  std::vector<T> values;
  for (const std::string& piece : StrSplit(text, ':')) {
    const auto value = parse(piece);
    if (!value) return std::nullopt;
    values.push_back(static_cast<T>(*value));
  }
  return values;
}

Status SetFromText(const ArgSpec& spec, const std::string& text,
                   OperatorDef& op) {
  using enum ArgType;
  ArgumentEditor editor(&op);
  const ArgType type = spec.type;
  const auto integer = ParseIntOrBool(text);
  const auto real = ParseDouble(text);
  const auto integers = ParseList<int64_t>(text, ParseInt);
  const auto reals = ParseList<float>(text, ParseDouble);
  if (integer && (type == kInt || type == kNumber || type == kIntOrString)) {
    editor.SetInt(spec.name, *integer);
  } else if (real && (type == kFloat || type == kNumber)) {
    editor.SetFloat(spec.name, static_cast<float>(*real));
  } else if (type == kString || type == kIntOrString) {
    editor.SetString(spec.name, text);
  } else if (integers && type == kInts) {
    editor.SetInts(spec.name, *integers);
  } else if (reals && type == kFloats) {
    editor.SetFloats(spec.name, *reals);
  } else {
    return InvalidArgument(
        "argument '", spec.name, "' must be ", Describe(type),
        type == kInts || type == kFloats ? " such as 1:2:3" : "", ", not '",
        text, "'");
  }
  return OkStatus();
}

// OK if some operator could take this value, in this net or not.
Status CheckDeclared(const Registry& registry, const std::string& name,
                     const std::string& value) {
  std::vector<std::string> declared;
  Status refusal;
  for (const Schema* schema : registry.Schemas()) {
    for (const ArgSpec& spec : schema->args) {
      declared.push_back(spec.name);
      if (spec.name != name) continue;
      OperatorDef trial;
      refusal = SetFromText(spec, value, trial);
      if (refusal.ok()) return refusal;
    }
  }
  if (!refusal.ok()) return refusal;
  const auto nearest = NearestName(name, declared);
  return InvalidArgument(
      "no operator has an argument '", name, "'",
      nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
}

StatusOr<Overrides> ParseOverrides(const Registry& registry,
                                   std::string_view text) {
  Overrides overrides;
  for (const std::string& item : StrSplit(text, ',')) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) {
      return InvalidArgument("expected NAME=VALUE, but got '", item,
                             "' (a list is written 1:2:3)");
    }
    const std::string name = item.substr(0, equals);
    overrides[name] = item.substr(equals + 1);
    PF_RETURN_IF_ERROR(CheckDeclared(registry, name, overrides[name]));
  }
  return overrides;
}

bool IsSwitchedOn(const OperatorDef& op, const std::string& name) {
  return std::any_of(op.arg().begin(), op.arg().end(), [&](const Argument& a) {
    return a.name() == name && a.i() != 0;
  });
}

Status Apply(const Schema& schema, const Overrides& overrides,
             OperatorDef& op) {
  for (const ArgSpec& spec : schema.args) {
    if (const auto found = overrides.find(spec.name);
        found != overrides.end()) {
      PF_RETURN_IF_ERROR(SetFromText(spec, found->second, op));
    }
  }
  // A conflict that an override brought about is settled. One that the net had
  // by itself is left for the operator to refuse.
  for (const ArgSpec& spec : schema.args) {
    if (!IsSwitchedOn(op, spec.name)) continue;
    for (const std::string& loser : spec.overrides) {
      if (overrides.contains(spec.name) || overrides.contains(loser)) {
        ArgumentEditor(&op).Remove(loser);
      }
    }
  }
  return OkStatus();
}

}  // namespace

Status OverrideArguments(const Registry& registry, std::string_view overrides,
                         NetDef& net) {
  PF_ASSIGN_OR_RETURN(const Overrides parsed,
                      ParseOverrides(registry, overrides));
  if (parsed.empty()) return OkStatus();
  for (OperatorDef& op : *net.mutable_op()) {
    // Unknown types are reported, all together, when the net is made.
    if (const auto schema = registry.FindSchema(op.type()); schema.ok()) {
      PF_RETURN_IF_ERROR(Apply(**schema, parsed, op));
    }
  }
  return OkStatus();
}

}  // namespace portafilter
