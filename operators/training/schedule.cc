#include <array>
#include <utility>

#include "operators/common/definition.h"
#include "operators/training/labels.h"
#include "operators/training/schedule_jobs.h"
#include "operators/training/training.h"

namespace portafilter {
namespace {

StatusOr<TensorSpecs> InferCount(const Arguments& /*args*/,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckStepCount(inputs.back()));
  return TensorSpecs{inputs.back()};
}

Status RunCount(const Arguments& /*args*/, const Context& context,
                Inputs inputs, Outputs outputs) {
  return RunJob(context, CountJob{inputs.back()->data<int64_t>(),
                                  outputs[0]->mutable_data<int64_t>()});
}

Schema IterSchema() {
  return {.type = "Iter",
          .doc = "Counts a step. The count stays on the net's device.",
          .inputs = {{"iter", "One int64."}},
          .outputs = {{"next", "`iter + 1`. May be iter."}},
          .infer = InferCount,
          .in_place = OverFirstInput};
}

Schema AtomicIterSchema() {
  Schema schema = IterSchema();
  schema.type = "AtomicIter";
  schema.doc =
      "Like `Iter`. It needs no lock, since each session has its own count.";
  schema.inputs.insert(schema.inputs.begin(),
                       {"mutex", "From `CreateMutex`. It is not read."});
  schema.in_place = [](int input, int /*output*/) { return input == 1; };
  return schema;
}

Schema MutexSchema() {
  return {.type = "CreateMutex",
          .doc =
              "Stands in for the lock that Caffe2's init nets make for "
              "`AtomicIter`.",
          .outputs = {{"mutex", "A tensor with no elements."}},
          .infer = [](const Arguments&,
                      const TensorSpecs&) -> StatusOr<TensorSpecs> {
            return TensorSpecs{{DataType::kFloat32, {0}}};
          }};
}

Status DoNothing(const Arguments& /*args*/, const Context& /*context*/,
                 Inputs /*inputs*/, Outputs /*outputs*/) {
  return OkStatus();
}

StatusOr<LearningRateJob> ParseSchedule(const Arguments& args) {
  using enum LearningRateJob::Policy;
  PF_ASSIGN_OR_RETURN(const int number,
                      ParseChoice(args, "policy",
                                  {"fixed", "step", "exp", "inv", "poly",
                                   "linearWarmup", "constantWarmup"}));
  const auto policy = static_cast<LearningRateJob::Policy>(number);
  const char* length = policy == kStep
                           ? "stepsize"
                           : (policy == kPoly ? "max_iter" : "num_iter");
  const std::array<std::pair<const char*, bool>, 3> needs = {
      {{"gamma", policy == kStep || policy == kExp || policy == kInv},
       {"power", policy == kInv || policy == kPoly},
       {length, policy == kStep || policy == kPoly}}};
  for (const auto& [name, is_needed] : needs) {
    if (!is_needed ||
        (name == length ? args.Int(name) > 0 : args.Float(name) > 0))
      continue;
    return InvalidArgument("the policy '", args.String("policy"), "' needs a '",
                           name, "' above 0");
  }
  return LearningRateJob{
      policy,
      args.Float("base_lr"),
      args.Float("gamma"),
      args.Float("power"),
      static_cast<double>(args.Int(length)),
      args.Float(policy == kLinearWarmup ? "start_multiplier" : "multiplier")};
}

Status RunLearningRate(const Arguments& args, const Context& context,
                       Inputs inputs, Outputs outputs) {
  PF_ASSIGN_OR_RETURN(LearningRateJob job, ParseSchedule(args));
  job.count = inputs[0]->data<int64_t>();
  job.rate = outputs[0]->mutable_data<float>();
  return RunJob(context, job);
}

Schema LearningRateSchema() {
  using enum ArgType;
  return {
      .type = "LearningRate",
      .doc = "Gives `base_lr` times a factor that follows the step count `t`.",
      .inputs = {{"iter", "One int64."}},
      .outputs = {{"lr", "float32, of rank 0."}},
      .args = {{.name = "base_lr",
                .type = kFloat,
                .doc = "Negative for descent with `WeightedSum` or `Adam`.",
                .required = true},
               {.name = "policy",
                .type = kString,
                .doc = "`fixed`: 1. `step`: `gamma ^ floor(t / stepsize)`. "
                       "`exp`: `gamma ^ t`. `inv`: `(1 + gamma * t) ^ -power`. "
                       "`poly`: `(1 - t / max_iter) ^ power`, and then 0. "
                       "`linearWarmup`: from `start_multiplier` to 1, over "
                       "`num_iter` steps. "
                       "`constantWarmup`: `multiplier` for `num_iter` steps, "
                       "and then 1.",
                .required = true},
               {"gamma", kFloat, "For `step`, `exp` and `inv`.", 0.0},
               {"power", kFloat, "For `inv` and `poly`.", 0.0},
               {"stepsize", kInt, "For `step`.", 0},
               {"max_iter", kInt, "For `poly`.", 0},
               {"num_iter", kInt, "For the warm-ups.", 0},
               {"start_multiplier", kFloat, "For `linearWarmup`.", 0.0},
               {"multiplier", kFloat, "For `constantWarmup`.", 0.5}},
      .check =
          [](const Arguments& args) { return ParseSchedule(args).status(); },
      .infer = [](const Arguments&,
                  const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
        PF_RETURN_IF_ERROR(CheckStepCount(inputs[0]));
        return TensorSpecs{{DataType::kFloat32, {}}};
      }};
}

}  // namespace

Status CheckStepCount(const TensorSpec& spec) {
  if (spec.type != DataType::kInt64)
    return InvalidArgument("iter is ", spec.type, "; expected int64");
  return CheckElementCount("iter", spec, 1);
}

Status RegisterSchedules(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, IterSchema(), Stateless(RunCount)));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, AtomicIterSchema(), Stateless(RunCount)));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, MutexSchema(), Stateless(DoNothing)));
  return AddOnBothDevices(registry, LearningRateSchema(),
                          Stateless(RunLearningRate));
}

}  // namespace portafilter
