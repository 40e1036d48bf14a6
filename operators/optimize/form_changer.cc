#include "operators/optimize/form_changer.h"

namespace portafilter {
namespace {

OperatorDef Between(OperatorDef conversion, const std::string& from,
                    const std::string& to) {
  conversion.add_input(from);
  conversion.add_output(to);
  return conversion;
}

}  // namespace

std::set<int> FirstIndexes(size_t count) {
  std::set<int> indexes;
  while (indexes.size() < count) indexes.insert(std::ssize(indexes));
  return indexes;
}

bool FormChanger::ReadsChanged(const OperatorDef& def) const {
  return std::any_of(def.input().begin(), def.input().end(),
                     [&](auto& blob) { return WasMadeChanged(blob); });
}

StatusOr<std::string> FormChanger::Change(const std::string& blob) {
  if (changed_.contains(blob)) return changed_[blob];
  const std::string name = changed_[blob] = draft_.NewName(blob + suffix_);
  if (draft_.IsConstant(blob)) {
    PF_RETURN_IF_ERROR(draft_.Precompute(Between(to_, blob, name)));
    constants_[blob] = name;
  } else {
    ops_.push_back(Between(to_, blob, name));
  }
  return name;
}

void FormChanger::Restore(const std::string& blob) {
  if (only_changed_.erase(blob) > 0) {
    ops_.push_back(Between(back_, changed_[blob], blob));
  }
}

Status FormChanger::Emit(OperatorDef def, const std::set<int>& inputs,
                         const std::set<int>& outputs) {
  for (int i = 0; i < def.input_size(); ++i) {
    if (inputs.contains(i)) {
      PF_ASSIGN_OR_RETURN(const std::string name, Change(def.input(i)));
      def.set_input(i, name);
    } else {
      Restore(def.input(i));
    }
  }
  std::vector<std::string> visible;
  for (int i = 0; i < def.output_size(); ++i) {
    const std::string blob = def.output(i);
    changed_.erase(blob);
    made_changed_.erase(blob);
    if (!outputs.contains(i)) continue;
    def.set_output(i, changed_[blob] = draft_.NewName(blob + suffix_));
    made_changed_.insert(blob);
    only_changed_.insert(blob);
    if (draft_.IsVisible(blob)) visible.push_back(blob);
  }
  ops_.push_back(std::move(def));
  for (const std::string& blob : visible) Restore(blob);
  return OkStatus();
}

}  // namespace portafilter
