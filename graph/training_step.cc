#include "graph/training_step.h"

#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/argument_editor.h"
#include "graph/gradient_net.h"

namespace portafilter {
namespace {

// Appends operators and weights under names that the net does not use.
class StepWriter {
 public:
  explicit StepWriter(Model& model)
      : model_(model), lists_inputs_(!model.net.external_input().empty()) {
    for (const OperatorDef& op : model.net.op()) {
      names_.insert(op.input().begin(), op.input().end());
      names_.insert(op.output().begin(), op.output().end());
    }
  }

  bool Uses(const std::string& name) const { return names_.contains(name); }

  std::string NewName(std::string name) {
    while (!names_.insert(name).second) name += "_";
    return name;
  }

  StatusOr<std::string> AddWeight(const std::string& base, DataType type,
                                  const Shape& shape, double value) {
    std::string name = NewName(base);
    PF_ASSIGN_OR_RETURN(
        Tensor weight,
        Tensor::FromValues(type, shape,
                           std::vector<double>(NumElements(shape), value)));
    model_.weights.Set(name, std::move(weight));
    if (lists_inputs_) model_.net.add_external_input(name);
    return name;
  }

  ArgumentEditor Emit(const char* type, const std::vector<std::string>& inputs,
                      const std::vector<std::string>& outputs) {
    OperatorDef& op = *model_.net.add_op();
    op.set_type(type);
    op.mutable_input()->Assign(inputs.begin(), inputs.end());
    op.mutable_output()->Assign(outputs.begin(), outputs.end());
    return ArgumentEditor(&op);
  }

  // Returns the blob with `blob` times `factor`, in the type of `like`.
  std::string Scaled(const std::string& blob, float factor,
                     const std::string& like) {
    std::string result = NewName(blob + "_scaled");
    const std::string cast = NewName(blob + "_cast");
    Emit("CastLike", {blob, like}, {cast});
    Emit("Scale", {cast}, {result}).SetFloat("scale", factor);
    return result;
  }

 private:
  Model& model_;
  bool lists_inputs_;
  std::set<std::string> names_;
};

Status CheckRange(const char* name, float value, float end) {
  if (value >= 0 && value < end) return OkStatus();
  return InvalidArgument(name, " is ", value,
                         "; expected 0 or more, and below ", end);
}

Status CheckOptions(const TrainingOptions& options) {
  PF_RETURN_IF_ERROR(
      CheckRange("the learning rate", options.learning_rate, INFINITY));
  PF_RETURN_IF_ERROR(
      CheckRange("the weight decay", options.weight_decay, INFINITY));
  const auto* sgd = std::get_if<Sgd>(&options.optimizer);
  // Adam's operator checks its own.
  return sgd == nullptr ? OkStatus()
                        : CheckRange("the momentum", sgd->momentum, 1);
}

// Gives the gradients the names that Caffe2 would.
Status NameGradients(const GradientNet& built, Model& model) {
  StepWriter writer(model);
  for (const auto& [parameter, gradient] : built.gradients) {
    const std::string name = parameter + "_grad";
    if (name != gradient) {
      if (writer.Uses(name))
        return InvalidArgument("the net already has a blob '", name, "'");
      writer.Emit("Copy", {gradient}, {name});
    }
    model.net.add_external_output(name);
  }
  return OkStatus();
}

// The blobs that the updates of all parameters of one type share.
struct Factors {
  std::string one;
  std::string decay;
  std::string rate;  // With the sign that the optimizer's operator expects.
};

Status AppendUpdates(const GradientNet& built, const TrainingOptions& options,
                     Model& model) {
  StepWriter writer(model);
  if (writer.Uses(kLearningRateBlob)) {
    return InvalidArgument("the net already has a blob '", kLearningRateBlob,
                           "'");
  }
  PF_ASSIGN_OR_RETURN(const std::string rate,
                      writer.AddWeight(kLearningRateBlob, DataType::kFloat32,
                                       {}, options.learning_rate));
  const auto* sgd = std::get_if<Sgd>(&options.optimizer);
  const auto* adam = std::get_if<Adam>(&options.optimizer);
  const bool has_momentum = sgd != nullptr && sgd->momentum != 0;
  std::string count;
  if (adam != nullptr) {
    PF_ASSIGN_OR_RETURN(count, writer.AddWeight("optimizer_iteration",
                                                DataType::kInt64, {1}, 0));
  }
  std::map<DataType, Factors> by_type;
  for (const auto& [parameter, computed] : built.gradients) {
    PF_ASSIGN_OR_RETURN(const Tensor* weight, model.weights.Get(parameter));
    const DataType type = weight->type();
    if (SizeOf(type) == 2) {
      return Unsupported(
          "the parameter '", parameter, "' is ", type,
          ", in which small steps would be lost; keep it in float32");
    }
    Factors& factors = by_type[type];
    if (factors.one.empty()) {
      PF_ASSIGN_OR_RETURN(factors.one, writer.AddWeight("one", type, {1}, 1));
      PF_ASSIGN_OR_RETURN(
          factors.decay,
          writer.AddWeight("weight_decay", type, {1}, options.weight_decay));
      factors.rate = writer.Scaled(rate, has_momentum ? 1 : -1, factors.one);
    }
    std::string gradient = computed;
    if (options.weight_decay != 0) {
      gradient = writer.NewName(parameter + "_decayed_grad");
      writer.Emit("WeightedSum",
                  {computed, factors.one, parameter, factors.decay},
                  {gradient});
    }
    const auto zeros = [&](const char* suffix) {
      return writer.AddWeight(parameter + suffix, type, weight->shape(), 0);
    };
    if (adam != nullptr) {
      PF_ASSIGN_OR_RETURN(const std::string first, zeros("_first_moment"));
      PF_ASSIGN_OR_RETURN(const std::string second, zeros("_second_moment"));
      writer
          .Emit("Adam",
                {parameter, first, second, gradient, factors.rate, count},
                {parameter, first, second})
          .SetFloat("beta1", adam->beta1)
          .SetFloat("beta2", adam->beta2)
          .SetFloat("epsilon", adam->epsilon);
    } else if (has_momentum) {
      PF_ASSIGN_OR_RETURN(const std::string moment, zeros("_momentum"));
      writer
          .Emit("MomentumSGDUpdate",
                {gradient, moment, factors.rate, parameter},
                {writer.NewName(parameter + "_step"), moment, parameter})
          .SetFloat("momentum", sgd->momentum)
          .SetInt("nesterov", sgd->nesterov ? 1 : 0);
    } else {
      writer.Emit("WeightedSum",
                  {parameter, factors.one, gradient, factors.rate},
                  {parameter});
    }
  }
  if (adam != nullptr) writer.Emit("Iter", {count}, {count});
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<std::string>> MakeTrainingStep(
    const Registry& registry, const TrainingOptions& options, Model& model) {
  PF_RETURN_IF_ERROR(CheckOptions(options));
  PF_ASSIGN_OR_RETURN(GradientNet built,
                      BuildGradientNet(registry, std::move(model.net),
                                       options.loss, options.parameters));
  model.net = std::move(built.net);
  model.net.mutable_external_output()->DeleteSubrange(
      1, model.net.external_output_size() - 1);
  PF_RETURN_IF_ERROR(std::holds_alternative<std::monostate>(options.optimizer)
                         ? NameGradients(built, model)
                         : AppendUpdates(built, options, model));
  std::vector<std::string> trained;
  trained.reserve(built.gradients.size());
  for (const auto& [parameter, gradient] : built.gradients)
    trained.push_back(parameter);
  return trained;
}

}  // namespace portafilter
