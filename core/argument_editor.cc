#include "core/argument_editor.h"

#include <algorithm>
#include <string>

#include "proto/net.pb.h"

namespace portafilter {

Argument* ArgumentEditor::Replace(std::string_view name) {
  Remove(name);
  Argument* arg = def_->add_arg();
  arg->set_name(std::string(name));
  return arg;
}

ArgumentEditor& ArgumentEditor::SetInt(std::string_view name, int64_t value) {
  Replace(name)->set_i(value);
  return *this;
}

ArgumentEditor& ArgumentEditor::SetFloat(std::string_view name, float value) {
  Replace(name)->set_f(value);
  return *this;
}

ArgumentEditor& ArgumentEditor::SetString(std::string_view name,
                                          std::string_view value) {
  Replace(name)->set_s(std::string(value));
  return *this;
}

ArgumentEditor& ArgumentEditor::SetInts(std::string_view name,
                                        const std::vector<int64_t>& values) {
  Replace(name)->mutable_ints()->Add(values.begin(), values.end());
  return *this;
}

ArgumentEditor& ArgumentEditor::SetFloats(std::string_view name,
                                          const std::vector<float>& values) {
  Replace(name)->mutable_floats()->Add(values.begin(), values.end());
  return *this;
}

ArgumentEditor& ArgumentEditor::Remove(std::string_view name) {
  auto& args = *def_->mutable_arg();
  args.erase(
      std::remove_if(args.begin(), args.end(),
                     [&](const Argument& arg) { return arg.name() == name; }),
      args.end());
  return *this;
}

ArgumentEditor& ArgumentEditor::RemoveAll() {
  def_->clear_arg();
  return *this;
}

}  // namespace portafilter
