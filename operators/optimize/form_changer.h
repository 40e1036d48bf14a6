// Moves part of a net to another form of its tensors: another type or order.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_FORM_CHANGER_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_FORM_CHANGER_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "operators/optimize/draft.h"

namespace portafilter {

// A pass emits the operators in order, and says which of their blobs are to be
// in the new form. A blob is converted only where the other form is needed,
// once, and a constant ahead of time.
class FormChanger {
 public:
  // `to` and `back` are the conversions, without their blobs. `suffix` ends the
  // names of blobs in the new form.
  FormChanger(Draft& draft, std::string suffix, OperatorDef to,
              OperatorDef back)
      : draft_(draft),
        suffix_(std::move(suffix)),
        to_(std::move(to)),
        back_(std::move(back)) {}

  // Whether an operator made that blob in the new form.
  bool WasMadeChanged(const std::string& blob) const {
    return made_changed_.contains(blob);
  }
  bool ReadsChanged(const OperatorDef& def) const;

  // The sets hold the indexes of the inputs and outputs in the new form.
  Status Emit(OperatorDef def, const std::set<int>& inputs = {},
              const std::set<int>& outputs = {});

  // The constants that were converted, with their new names.
  const std::map<std::string, std::string>& constants() const {
    return constants_;
  }

  std::vector<OperatorDef> TakeOperators() { return std::move(ops_); }

 private:
  StatusOr<std::string> Change(const std::string& blob);
  void Restore(const std::string& blob);

  Draft& draft_;
  std::string suffix_;
  OperatorDef to_;
  OperatorDef back_;

  std::vector<OperatorDef> ops_;
  std::map<std::string, std::string> changed_;
  std::map<std::string, std::string> constants_;
  std::set<std::string> made_changed_;
  std::set<std::string> only_changed_;  // The old form is yet to be made.
};

// 0 to count - 1.
std::set<int> FirstIndexes(size_t count);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_FORM_CHANGER_H_
