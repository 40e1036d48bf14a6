// Typed access to an operator's arguments.
#ifndef PORTAFILTER_CORE_ARGUMENTS_H_
#define PORTAFILTER_CORE_ARGUMENTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/status.h"

namespace portafilter {

class Argument;
class OperatorDef;

enum class ArgType {
  kInt,  // Booleans too.
  kFloat,
  kString,
  kInts,
  kFloats,
  kNumber,       // An integer or a float.
  kIntOrString,  // A number or a name.
};

// "an integer", "a list of floats".
std::string_view Describe(ArgType type);

// One argument, as a schema declares it.
struct ArgSpec {
  std::string name;
  ArgType type = ArgType::kInt;
  std::string doc;
  // Without one, an absent argument reads as zero or empty.
  std::variant<std::monostate, int64_t, double, std::string> default_value;
  bool required = false;
  // The arguments that this one, when non-zero, wins over if either is set from
  // outside the net.
  std::vector<std::string> overrides;
};

// The arguments of one OperatorDef, checked against their declarations, so
// that reading one cannot fail. Immutable; copies share the definition.
class Arguments {
 public:
  // Refuses a value of the wrong type, a missing required argument and a name
  // given twice with different values. As Caffe2 does, it ignores undeclared
  // arguments, but warns of those that look like a misspelling.
  static StatusOr<Arguments> Parse(std::shared_ptr<const OperatorDef> def,
                                   std::span<const ArgSpec> specs);

  // Whether the definition gives this declared argument.
  bool Has(std::string_view name) const;
  // Which kind of value a kNumber or kIntOrString argument was given.
  bool HasInt(std::string_view name) const;

  int64_t Int(std::string_view name) const;
  bool Bool(std::string_view name) const { return Int(name) != 0; }
  double Float(std::string_view name) const;
  std::string String(std::string_view name) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;

  const OperatorDef& def() const { return *def_; }
  const std::string& type() const;
  int num_inputs() const;
  int num_outputs() const;

 private:
  Arguments() = default;

  const Argument* Given(std::string_view name) const;
  template <typename T>
  T DefaultOf(std::string_view name) const;

  std::shared_ptr<const OperatorDef> def_;
  std::span<const ArgSpec> specs_;
  std::map<std::string_view, const Argument*> given_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_ARGUMENTS_H_
