#include <vector>

#include "operators/common/axes.h"
#include "operators/common/definition.h"
#include "operators/reduction/reduction.h"
#include "operators/reduction/running_sum_job.h"

namespace portafilter {
namespace {

StatusOr<int> SummedAxis(const Arguments& args, const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckCount("axis", inputs[1], 1));
  PF_ASSIGN_OR_RETURN(
      const std::vector<int> axes,
      ParseStoredAxes(args, inputs[1].values, inputs[0].shape.size()));
  return axes[0];
}

class RunningSumOperator final : public Operator {
 public:
  explicit RunningSumOperator(const Arguments& args) : args_(args) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(axis_, SummedAxis(args_, inputs));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[0];
    if (x.size() == 0) return OkStatus();
    const int64_t length = x.shape()[axis_];
    return RunJob(context,
                  RunningSumJob{x.size() / length,
                                length,
                                FlattenAt(x.shape(), axis_ + 1).columns,
                                args_.Bool("exclusive"),
                                args_.Bool("reverse"),
                                {x.type(), x.data()},
                                {x.type(), outputs[0]->mutable_data()}});
  }

 private:
  Arguments args_;
  int axis_ = 0;
};

}  // namespace

Status RegisterRunningSum(Registry& registry) {
  return AddOnBothDevices(
      registry,
      {.type = "CumSum",
       .doc = "Gives the running sums along one axis.",
       .inputs = {{"X", "A tensor of any type."},
                  SizesPort("axis",
                            "One number. Negative counts from the end.")},
       .outputs = {{"Y", "Of X's type and shape."}},
       .args = {{"exclusive", ArgType::kInt,
                 "1 leaves each element out of its own sum.", 0},
                {"reverse", ArgType::kInt, "1 sums from the end.", 0},
                StorageArgSpec()},
       .infer = [](const Arguments& args,
                   const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
         PF_RETURN_IF_ERROR(SummedAxis(args, inputs).status());
         return TensorSpecs{{inputs[0].type, inputs[0].shape}};
       },
       .traits = Always({.layout = LayoutRule::kOrderArgument})},
      MakeOperator<RunningSumOperator>);
}

}  // namespace portafilter
