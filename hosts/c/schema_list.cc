#include "hosts/c/schema_list.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "hosts/c/boundary.h"

namespace portafilter {
namespace {

// By their numbers in the C interface.
constexpr std::array kArgTypes = {
    ArgType::kInt,    ArgType::kFloat,  ArgType::kString,     ArgType::kInts,
    ArgType::kFloats, ArgType::kNumber, ArgType::kIntOrString};

uint32_t FlagIf(bool condition, uint32_t flag) { return condition ? flag : 0; }

std::vector<pf_port> ToC(const std::vector<Port>& ports) {
  std::vector<pf_port> result;
  result.reserve(ports.size());
  for (const Port& port : ports) {
    result.push_back({port.name.c_str(), port.doc.c_str(),
                      FlagIf(port.optional, PF_PORT_OPTIONAL) |
                          FlagIf(port.repeated, PF_PORT_REPEATED) |
                          FlagIf(port.holds_sizes, PF_PORT_SIZES)});
  }
  return result;
}

std::optional<std::string> DefaultAsText(const ArgSpec& arg) {
  if (const auto* text = std::get_if<std::string>(&arg.default_value)) {
    return *text;
  }
  if (const auto* integer = std::get_if<int64_t>(&arg.default_value)) {
    return std::to_string(*integer);
  }
  if (const auto* real = std::get_if<double>(&arg.default_value)) {
    std::array<char, 32> text{};
    return std::string(text.begin(),
                       std::to_chars(text.begin(), text.end(), *real).ptr);
  }
  return std::nullopt;
}

StatusOr<std::vector<Port>> PortsOf(const char* name, const pf_port* ports,
                                    size_t count) {
  PF_ASSIGN_OR_RETURN(const auto given, SpanOf(name, ports, count));
  std::vector<Port> result;
  for (const pf_port& port : given) {
    const bool repeated = (port.flags & PF_PORT_REPEATED) != 0;
    if ((port.flags & ~(PF_PORT_OPTIONAL | PF_PORT_REPEATED)) != 0) {
      return Unsupported("port '", OrEmpty(port.name),
                         "' may only be optional or repeated");
    }
    if (repeated && &port != &given.back()) {
      return InvalidArgument("only the last of the ", name, " may repeat");
    }
    result.push_back({OrEmpty(port.name), OrEmpty(port.doc),
                      (port.flags & PF_PORT_OPTIONAL) != 0, repeated});
  }
  return result;
}

Status SetDefault(const char* text, ArgSpec& spec) {
  using enum ArgType;
  const auto is = [&](auto... types) { return ((spec.type == types) || ...); };
  if (const auto integer = ParseInt(text);
      integer && is(kInt, kNumber, kIntOrString)) {
    spec.default_value = *integer;
  } else if (const auto real = ParseDouble(text); real && is(kFloat, kNumber)) {
    spec.default_value = *real;
  } else if (is(kString, kIntOrString)) {
    spec.default_value = std::string(text);
  } else {
    return InvalidArgument("argument '", spec.name, "' is ",
                           Describe(spec.type),
                           ", and cannot have the default '", text, "'");
  }
  return OkStatus();
}

StatusOr<ArgSpec> ArgSpecOf(const pf_arg& arg) {
  PF_RETURN_IF_ERROR(NotNull({{"an argument's name", arg.name}}));
  if (arg.type < 0 || arg.type >= std::ssize(kArgTypes) ||
      (arg.flags & ~PF_ARG_REQUIRED) != 0) {
    return Unsupported("argument '", arg.name, "' has an unknown type or flag");
  }
  ArgSpec spec = {.name = arg.name,
                  .type = kArgTypes[arg.type],
                  .doc = OrEmpty(arg.doc),
                  .required = arg.flags != 0};
  if (arg.default_value != nullptr) {
    PF_RETURN_IF_ERROR(SetDefault(arg.default_value, spec));
  }
  return spec;
}

}  // namespace

StatusOr<Schema> SchemaOf(const pf_schema& schema) {
  Schema result = {.type = OrEmpty(schema.type), .doc = OrEmpty(schema.doc)};
  PF_ASSIGN_OR_RETURN(const auto aliases,
                      SpanOf("aliases", schema.aliases, schema.alias_count));
  for (const char* alias : aliases) {
    PF_RETURN_IF_ERROR(NotNull({{"an alias", alias}}));
    result.aliases.emplace_back(alias);
  }
  PF_ASSIGN_OR_RETURN(result.inputs,
                      PortsOf("inputs", schema.inputs, schema.input_count));
  PF_ASSIGN_OR_RETURN(result.outputs,
                      PortsOf("outputs", schema.outputs, schema.output_count));
  PF_ASSIGN_OR_RETURN(const auto args,
                      SpanOf("args", schema.args, schema.arg_count));
  for (const pf_arg& arg : args) {
    PF_ASSIGN_OR_RETURN(result.args.emplace_back(), ArgSpecOf(arg));
  }
  return result;
}

SchemaList::Entry::Entry(const Schema& schema, uint32_t flags)
    : source(&schema),
      inputs(ToC(schema.inputs)),
      outputs(ToC(schema.outputs)) {
  for (const std::string& alias : schema.aliases) {
    aliases.push_back(alias.c_str());
  }
  for (const ArgSpec& arg : schema.args) {
    const std::optional<std::string> text = DefaultAsText(arg);
    const auto* type = std::find(kArgTypes.begin(), kArgTypes.end(), arg.type);
    args.push_back({arg.name.c_str(), arg.doc.c_str(),
                    static_cast<int32_t>(type - kArgTypes.begin()),
                    FlagIf(arg.required, PF_ARG_REQUIRED),
                    text ? defaults.emplace_back(*text).c_str() : nullptr});
  }
  view = {.struct_size = sizeof(pf_schema),
          .type = schema.type.c_str(),
          .doc = schema.doc.c_str(),
          .flags = flags,
          .aliases = aliases.data(),
          .alias_count = aliases.size(),
          .inputs = inputs.data(),
          .input_count = inputs.size(),
          .outputs = outputs.data(),
          .output_count = outputs.size(),
          .args = args.data(),
          .arg_count = args.size()};
}

void SchemaList::Add(const Schema& schema, const Registry& registry) {
  const auto runs_on = [&](DeviceType device) {
    return !registry.Engines(schema.type, device).empty();
  };
  const uint32_t flags = FlagIf(runs_on(DeviceType::kCpu), PF_SCHEMA_CPU) |
                         FlagIf(runs_on(DeviceType::kCuda), PF_SCHEMA_CUDA) |
                         FlagIf(schema.gradient != nullptr, PF_SCHEMA_GRADIENT);
  const std::lock_guard lock(mutex_);
  entries_.emplace_back(schema, flags);
}

const pf_schema* SchemaList::At(size_t index) const {
  const std::lock_guard lock(mutex_);
  return index < entries_.size() ? &entries_[index].view : nullptr;
}

const pf_schema* SchemaList::Find(const Schema& schema) const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.source == &schema) return &entry.view;
  }
  return nullptr;
}

}  // namespace portafilter
