#include "tools/gradcheck/projection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include "graph/backward.h"

namespace portafilter {
namespace {

// Constant or quantized data puts values exactly on Relu's kink, and ties
// MaxPool's windows, where no derivative exists. Signs are kept.
void Jitter(Projection::Values& values, std::mt19937_64& random) {
  constexpr double kAmount = 1e-2;
  const double size = RootMeanSquare(values);
  for (double& value : values) {
    const double base = value != 0 ? value : size > 0 ? size : 1;
    value += kAmount * base * UnitRandom(random);
  }
}

// Takes out the fills that first give a blob a value. Such a blob is then an
// input, and keeps its name even if a later operator overwrites it.
NetDef TakeFirstFills(NetDef& net) {
  NetDef fills;
  NetDef rest;
  std::set<std::string> met;
  for (const OperatorDef& op : net.op()) {
    bool is_first_fill = op.input().empty();
    met.insert(op.input().begin(), op.input().end());
    for (const std::string& blob : op.output()) {
      is_first_fill &= met.insert(blob).second;
    }
    *(is_first_fill ? fills : rest).add_op() = op;
  }
  net.mutable_op()->Swap(rest.mutable_op());
  return fills;
}

}  // namespace

double RootMeanSquare(const Projection::Values& values) {
  return std::sqrt(
      std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
      std::max(1.0, static_cast<double>(values.size())));
}

Status Projection::Run(NetDef def, Workspace& workspace) const {
  PF_ASSIGN_OR_RETURN(Net net, Net::Create(registry_, std::move(def), workspace,
                                           {.device = device_}));
  return net.Run();
}

Status Projection::Set(const std::string& blob, const Shape& shape,
                       const Values& values) {
  PF_ASSIGN_OR_RETURN(workspace_.GetOrCreate(blob),
                      Tensor::FromValues(type_, shape, values, device_));
  return OkStatus();
}

Status Projection::Adopt(const std::string& blob, const Tensor& tensor,
                         std::mt19937_64& random) {
  if (!IsFloat(tensor.type())) {
    PF_ASSIGN_OR_RETURN(workspace_.GetOrCreate(blob), tensor.CopyTo(device_));
    return OkStatus();
  }
  variables_.push_back(blob);
  PF_ASSIGN_OR_RETURN(Values values, tensor.ToValues());
  Jitter(values, random);
  return Set(blob, tensor.shape(), values);
}

Status Projection::RunForward(const NetDef& net, const Workspace& inputs,
                              std::mt19937_64& random) {
  NetDef whole = net;
  NetDef fills = TakeFirstFills(whole);
  PF_ASSIGN_OR_RETURN(whole, WithoutOverwrites(registry_, whole));
  for (const OperatorDef& op : whole.op()) {
    *(op.input().empty() ? fills : forward_).add_op() = op;
  }
  Workspace filled;
  PF_RETURN_IF_ERROR(Run(std::move(fills), filled));

  std::set<std::string> seen;
  for (const OperatorDef& op : forward_.op()) {
    for (const std::string& blob : op.input()) {
      if (!seen.insert(blob).second) continue;
      const Workspace& source = filled.Has(blob) ? filled : inputs;
      PF_ASSIGN_OR_RETURN(const Tensor* tensor, source.Get(blob));
      PF_RETURN_IF_ERROR(Adopt(blob, *tensor, random));
    }
    seen.insert(op.output().begin(), op.output().end());
  }
  PF_RETURN_IF_ERROR(Run(forward_, workspace_));

  for (const std::string& blob : workspace_.Names()) {
    const DataType type = Blob(blob).type();
    if (IsFloat(type) && SizeOf(type) < SizeOf(type_)) {
      return Unsupported("blob '", blob, "' is ", type,
                         ", too coarse for numerical gradients");
    }
  }
  for (const std::string& blob : whole.external_output()) {
    if (workspace_.Has(blob) && IsFloat(Blob(blob).type()) &&
        std::find(variables_.begin(), variables_.end(), blob) ==
            variables_.end()) {
      forward_.add_external_output(blob);
    }
  }
  if (forward_.external_output().empty()) {
    return InvalidArgument("the net computes no float output");
  }
  return OkStatus();
}

Status Projection::RunBackward(std::mt19937_64& random) {
  PF_ASSIGN_OR_RETURN(Backward built,
                      BuildBackward(registry_, forward_, variables_));
  for (int i = 0; i < forward_.external_output_size(); ++i) {
    Output& output = outputs_.emplace_back(Output{forward_.external_output(i)});
    PF_ASSIGN_OR_RETURN(output.start, Blob(output.blob).ToValues());
    for (const double value : output.start) {
      if (!std::isfinite(value)) {
        return InvalidArgument("output '", output.blob, "' holds ", value,
                               ", so it has no gradient");
      }
      output.weights.push_back(static_cast<float>(2 * UnitRandom(random) - 1));
    }
    PF_RETURN_IF_ERROR(Set(built.output_gradients[i], Blob(output.blob).shape(),
                           output.weights));
  }
  gradients_ = std::move(built.gradients);
  return Run(std::move(built.backward), workspace_);
}

Status Projection::Start(const NetDef& net, const Workspace& inputs,
                         std::mt19937_64& random) {
  PF_RETURN_IF_ERROR(RunForward(net, inputs, random));
  return RunBackward(random);
}

int64_t Projection::CountElements() const {
  int64_t count = 0;
  for (const std::string& blob : workspace_.Names()) {
    count += (*workspace_.Get(blob))->size();
  }
  return count;
}

const Tensor& Projection::Blob(const std::string& name) {
  return workspace_.GetOrCreate(name);
}

const Tensor* Projection::GradientOf(const std::string& variable) {
  const auto found = gradients_.find(variable);
  return found == gradients_.end() ? nullptr : &Blob(found->second);
}

StatusOr<Net> Projection::Downstream(const std::string& variable) {
  NetDef part;
  std::set<std::string> changed = {variable};
  for (const OperatorDef& op : forward_.op()) {
    if (std::any_of(op.input().begin(), op.input().end(),
                    [&](auto& blob) { return changed.contains(blob); })) {
      changed.insert(op.output().begin(), op.output().end());
      *part.add_op() = op;
    }
  }
  return Net::Create(registry_, std::move(part), workspace_,
                     {.device = device_});
}

StatusOr<Projection::Change> Projection::Move(const std::string& variable,
                                              const Values& values,
                                              Net& downstream) {
  PF_RETURN_IF_ERROR(Set(variable, Shape(Blob(variable).shape()), values));
  PF_RETURN_IF_ERROR(downstream.Run());
  // Subtracting first keeps the outputs that did not move out of the rounding.
  double amount = 0;
  double moved_squares = 0;
  double largest = 0;
  for (const Output& output : outputs_) {
    PF_ASSIGN_OR_RETURN(const Values now, Blob(output.blob).ToValues());
    for (size_t i = 0; i < now.size(); ++i) {
      const double term = output.weights[i] * output.start[i];
      amount += output.weights[i] * (now[i] - output.start[i]);
      if (now[i] != output.start[i]) moved_squares += term * term;
      largest = std::max(largest, std::abs(term));
    }
  }
  constexpr double kRoundingsPerOutput = 16;
  const double epsilon = type_ == DataType::kFloat64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  return Change{amount, kRoundingsPerOutput * epsilon *
                            std::max(largest, std::sqrt(moved_squares))};
}

}  // namespace portafilter
