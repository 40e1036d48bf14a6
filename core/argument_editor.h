// Writes operator arguments.
#ifndef PORTAFILTER_CORE_ARGUMENT_EDITOR_H_
#define PORTAFILTER_CORE_ARGUMENT_EDITOR_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace portafilter {

class Argument;
class OperatorDef;

// Edits the arguments of a definition, which it does not own.
class ArgumentEditor {
 public:
  explicit ArgumentEditor(OperatorDef* def) : def_(def) {}

  ArgumentEditor& SetInt(std::string_view name, int64_t value);
  ArgumentEditor& SetFloat(std::string_view name, float value);
  ArgumentEditor& SetString(std::string_view name, std::string_view value);
  ArgumentEditor& SetInts(std::string_view name,
                          const std::vector<int64_t>& values);
  ArgumentEditor& SetFloats(std::string_view name,
                            const std::vector<float>& values);
  ArgumentEditor& Remove(std::string_view name);
  ArgumentEditor& RemoveAll();

 private:
  Argument* Replace(std::string_view name);

  OperatorDef* def_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_ARGUMENT_EDITOR_H_
