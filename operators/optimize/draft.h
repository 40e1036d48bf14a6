// A net while the passes rewrite it, and what they need to know of it.
#ifndef PORTAFILTER_OPERATORS_OPTIMIZE_DRAFT_H_
#define PORTAFILTER_OPERATORS_OPTIMIZE_DRAFT_H_

#include <algorithm>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/net_analysis.h"
#include "operators/optimize/optimize.h"
#include "operators/optimize/weight_range.h"

namespace portafilter {

struct Node : InferredOperator {
  bool Is(std::initializer_list<std::string_view> types) const {
    return built_in &&
           std::find(types.begin(), types.end(), schema->type) != types.end();
  }
  bool IsConvolution() const { return Is({"Conv", "ConvTranspose"}); }
  // Whether its output's elements each follow from the same element of each
  // input.
  bool IsElementwise() const;
  bool IsTestBatchNorm() const;
  // For a type that has an `order`.
  bool IsChannelsFirst() const;
  // For a convolution.
  bool HasBatchAxis() const;
  bool HasActivation() const;
  // For a convolution or FC.
  WeightChannels FilterChannels() const;

  // False if somebody has added an engine for the type. It might not take what
  // a pass would ask of it.
  bool built_in = true;
};

// Each intermediate blob is written once, so its name stands for its value. The
// exception is the state: inputs that the net overwrites or accumulates into.
class Draft {
 public:
  // The arguments must outlive it.
  Draft(const Registry& registry, const Workspace& blobs,
        const std::set<std::string>& variables)
      : registry_(registry), blobs_(blobs), variables_(variables) {}

  Status Start(NetDef net);
  // Ends a pass: these become the net's operators.
  Status Replace(std::vector<OperatorDef> ops);
  OptimizedNet Finish() &&;

  const std::vector<Node>& nodes() const { return nodes_; }

  bool IsState(const std::string& blob) const { return state_.contains(blob); }
  // Whether the caller sees it, so that it must keep its name, type and order.
  bool IsVisible(const std::string& blob) const;
  bool IsConstant(const std::string& blob) const;

  // The node that could take over the making of `blob`: it alone reads it,
  // once, and has one output, which is not state.
  std::optional<size_t> SoleReader(const std::string& blob) const;

  // `base`, or else base_2, base_3...
  std::string NewName(const std::string& base);

  // On the CPU. Good until the pass ends.
  StatusOr<const Tensor*> Constant(const std::string& blob);
  // Returns its name.
  std::string AddConstant(const std::string& base, Tensor tensor);
  // Runs `op` now, on one constant, and keeps its one output as another.
  Status Precompute(const OperatorDef& op);

 private:
  void GiveEachValueAName(NetDef& net);
  Status Analyze(NetDef net);

  const Registry& registry_;
  const Workspace& blobs_;
  const std::set<std::string>& variables_;

  std::shared_ptr<const NetDef> net_;
  std::vector<Node> nodes_;
  std::map<std::string, std::vector<size_t>> readers_;

  std::set<std::string> names_;
  // Spares a net that reuses one name the counting up from base_2 each time.
  std::map<std::string, int> clashes_;
  std::set<std::string> outputs_;
  std::set<std::string> state_;
  std::set<std::string> given_constants_;
  std::map<std::string, Tensor> new_constants_;
  std::map<std::string, Tensor> downloads_;
};

// An operator without arguments.
OperatorDef MakeOperatorDef(const std::string& type,
                            const std::vector<std::string>& inputs,
                            const std::string& output);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_OPTIMIZE_DRAFT_H_
