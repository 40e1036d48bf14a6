#include "core/arguments.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/log.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

const ArgSpec* FindSpec(std::span<const ArgSpec> specs, std::string_view name) {
  const auto found =
      std::find_if(specs.begin(), specs.end(),
                   [&](const ArgSpec& spec) { return spec.name == name; });
  return found == specs.end() ? nullptr : &*found;
}

bool HoldsSingleValue(const Argument& arg) {
  return arg.has_i() || arg.has_f() || arg.has_s();
}

std::string_view DescribeValue(const Argument& arg) {
  if (arg.has_i()) return Describe(ArgType::kInt);
  if (arg.has_f()) return Describe(ArgType::kFloat);
  if (arg.has_s()) return Describe(ArgType::kString);
  if (arg.ints_size() > 0) return Describe(ArgType::kInts);
  if (arg.floats_size() > 0) return Describe(ArgType::kFloats);
  return "no such value";
}

bool Holds(const Argument& arg, ArgType type) {
  switch (type) {
    case ArgType::kInt:
      return arg.has_i();
    case ArgType::kFloat:
      return arg.has_f();
    case ArgType::kString:
      return arg.has_s();
    case ArgType::kInts:
      return arg.floats_size() == 0 && arg.strings_size() == 0;
    case ArgType::kFloats:
      return arg.ints_size() == 0 && arg.strings_size() == 0;
    case ArgType::kNumber:
      return arg.has_i() || arg.has_f();
    case ArgType::kIntOrString:
      return arg.has_i() || arg.has_s();
  }
  return false;
}

void WarnIfMisspelt(const OperatorDef& def, const std::string& name,
                    std::span<const ArgSpec> specs) {
  std::vector<std::string> declared;
  for (const ArgSpec& spec : specs) declared.push_back(spec.name);
  if (const auto nearest = NearestName(name, declared)) {
    WarnOnce(StrCat(def.type(), " ignores the argument '", name,
                    "'; did you mean '", *nearest, "'?"));
  }
}

}  // namespace

std::string_view Describe(ArgType type) {
  constexpr std::array kDescriptions = {"an integer",
                                        "a float",
                                        "a string",
                                        "a list of integers",
                                        "a list of floats",
                                        "an integer or a float",
                                        "an integer or a string"};
  return kDescriptions[static_cast<size_t>(type)];
}

StatusOr<Arguments> Arguments::Parse(std::shared_ptr<const OperatorDef> def,
                                     std::span<const ArgSpec> specs) {
  Arguments args;
  std::map<std::string_view, const Argument*> seen;
  for (const Argument& arg : def->arg()) {
    const auto [earlier, is_first] = seen.emplace(arg.name(), &arg);
    if (!is_first) {
      if (earlier->second->SerializePartialAsString() ==
          arg.SerializePartialAsString()) {
        continue;
      }
      return InvalidArgument("argument '", arg.name(),
                             "' is given twice, with different values");
    }
    const ArgSpec* spec = FindSpec(specs, arg.name());
    if (spec == nullptr) {
      WarnIfMisspelt(*def, arg.name(), specs);
      continue;
    }
    if (!Holds(arg, spec->type)) {
      return InvalidArgument("argument '", arg.name(), "' must be ",
                             Describe(spec->type), ", but holds ",
                             DescribeValue(arg));
    }
    if ((spec->type == ArgType::kInts || spec->type == ArgType::kFloats) &&
        HoldsSingleValue(arg)) {
      WarnOnce(StrCat(def->type(), " ignores the single value of '", arg.name(),
                      "', which must be ", Describe(spec->type)));
    }
    args.given_.emplace(arg.name(), &arg);
  }
  for (const ArgSpec& spec : specs) {
    if (spec.required && !args.Has(spec.name)) {
      return InvalidArgument("argument '", spec.name, "' (",
                             Describe(spec.type), ") is required");
    }
  }
  args.def_ = std::move(def);
  args.specs_ = specs;
  return args;
}

const Argument* Arguments::Given(std::string_view name) const {
  const auto found = given_.find(name);
  return found == given_.end() ? nullptr : found->second;
}

template <typename T>
T Arguments::DefaultOf(std::string_view name) const {
  const ArgSpec* spec = FindSpec(specs_, name);
  const T* value = spec ? std::get_if<T>(&spec->default_value) : nullptr;
  return value ? *value : T();
}

bool Arguments::Has(std::string_view name) const {
  return Given(name) != nullptr;
}

bool Arguments::HasInt(std::string_view name) const {
  return Has(name) && Given(name)->has_i();
}

int64_t Arguments::Int(std::string_view name) const {
  return Has(name) ? Given(name)->i() : DefaultOf<int64_t>(name);
}

double Arguments::Float(std::string_view name) const {
  const Argument* arg = Given(name);
  if (arg == nullptr) {
    // At most one is set: a float's default may be written as an integer.
    return DefaultOf<double>(name) +
           static_cast<double>(DefaultOf<int64_t>(name));
  }
  return arg->has_f() ? arg->f() : static_cast<double>(arg->i());
}

std::string Arguments::String(std::string_view name) const {
  return Has(name) ? Given(name)->s() : DefaultOf<std::string>(name);
}

std::span<const int64_t> Arguments::Ints(std::string_view name) const {
  if (!Has(name)) return {};
  const auto& list = Given(name)->ints();
  return {list.data(), static_cast<size_t>(list.size())};
}

std::span<const float> Arguments::Floats(std::string_view name) const {
  if (!Has(name)) return {};
  const auto& list = Given(name)->floats();
  return {list.data(), static_cast<size_t>(list.size())};
}

const std::string& Arguments::type() const { return def_->type(); }
int Arguments::num_inputs() const { return def_->input_size(); }
int Arguments::num_outputs() const { return def_->output_size(); }

}  // namespace portafilter
