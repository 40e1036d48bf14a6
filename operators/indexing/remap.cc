#include "operators/indexing/remap.h"

#include <numeric>
#include <utility>

#include "operators/common/definition.h"
#include "operators/common/device_table.h"

namespace portafilter {
namespace {

// Whether its outputs read a run of inputs, or else the constant.
bool IsShift(const AxisMap& axis) {
  return axis.step == 1 && axis.border == Border::kConstant &&
         !axis.reads_table;
}

// The innermost first. That one counts bytes, and is a shift.
std::vector<AxisMap> Merged(const std::vector<AxisMap>& axes, DataType type) {
  std::vector<AxisMap> merged = {AxisMap(static_cast<int64_t>(SizeOf(type)))};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    AxisMap& inner = merged.back();
    if (IsShift(*axis) && IsShift(inner) && inner.start == 0 &&
        inner.in == inner.out) {
      inner.start = axis->start * inner.in;
      inner.out *= axis->out;
      inner.length = inner.in *= axis->in;
    } else {
      merged.push_back(*axis);
    }
  }
  return merged;
}

class RemapOperator final : public Operator {
 public:
  RemapOperator(Arguments args, RemapPlanner plan)
      : args_(std::move(args)), plan_(plan) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    table_.Clear();
    PF_ASSIGN_OR_RETURN(remapping_, plan_(args_, inputs));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    Tensor& y = *outputs[0];
    if (y.size() == 0) return OkStatus();
    if (!remapping_.table.empty() && !table_.is_filled()) {
      PF_RETURN_IF_ERROR(table_.Fill(context, remapping_.table));
    }
    std::vector<AxisMap> axes = Merged(remapping_.axes, y.type());
    RemapJob job = {
        .plan = {.from = inputs[0]->data(), .to = y.mutable_data()}};
    AxisMap& bytes = axes.front();
    const int64_t bits = reinterpret_cast<intptr_t>(job.plan.from) |
                         reinterpret_cast<intptr_t>(job.plan.to) | bytes.in |
                         bytes.out | bytes.start | RemapPlan::kWidestUnit;
    job.unit = bits & -bits;
    job.count = static_cast<int64_t>(y.bytes()) / job.unit;
    bytes.length = bytes.in /= job.unit;
    bytes.out /= job.unit;
    bytes.start /= job.unit;
    int64_t stride = 1;
    for (const AxisMap& axis : axes) {
      job.plan.axes[job.plan.rank++] = {
          WideDivisor(axis.out),
          axis.start,
          axis.step,
          axis.cropped,
          axis.length,
          stride,
          axis.reads_table ? static_cast<const int64_t*>(table_.data())
                           : nullptr,
          axis.border};
      stride *= axis.in;
    }
    WriteConstant(y.type(), job.plan);
    return RunJob(context, job);
  }

 private:
  void WriteConstant(DataType type, RemapPlan& plan) const {
    const TensorSpec& constant = remapping_.constant;
    const NumberWriter writer = {type, plan.constant};
    for (size_t i = 0; i < sizeof(plan.constant) / SizeOf(type); ++i) {
      if (IsFloat(constant.type)) {
        writer.Set(i, constant.NumberAt(0));
      } else {
        writer.Set(i, constant.values[0]);
      }
    }
  }

  Arguments args_;
  RemapPlanner plan_;
  Remapping remapping_{{}};
  DeviceTable table_;
};

}  // namespace

Status AddRemapping(Registry& registry, Schema schema, RemapPlanner plan) {
  schema.inputs.insert(schema.inputs.begin(), {"X", "A tensor of any type."});
  schema.outputs = {{"Y", "Of X's type."}};
  schema.infer = [plan](const Arguments& args,
                        const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(const Remapping remapping, plan(args, inputs));
    Shape shape;
    for (const AxisMap& axis : remapping.axes) shape.push_back(axis.out);
    return TensorSpecs{{inputs[0].type, remapping.result.value_or(shape)}};
  };
  if (!schema.traits) schema.traits = Always({.sixteen_bits = true});
  return AddOnBothDevices(
      registry, std::move(schema),
      [plan](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        return std::make_unique<RemapOperator>(args, plan);
      });
}

}  // namespace portafilter
