#include "tools/profile/profile.h"

#include <chrono>
#include <map>
#include <utility>

#include "core/median.h"
#include "graph/predictor.h"
#include "graph/runtime/session.h"
#include "operators/conv/floor.h"
#include "tools/bench/gpu_tasks.h"
#include "tools/profile/gpu_steps.h"

namespace portafilter {
namespace {

constexpr size_t kSamples = 5;

double NowInMicroseconds() {
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// By the host's clock, so all that a caller pays for is in it.
StatusOr<double> TimeWholeNet(Predictor& predictor, Device device) {
  constexpr double kLeastMicroseconds = 2e5;
  const int runs = device.is_cpu() ? 1 : 10;
  std::vector<double> samples;
  const double end = NowInMicroseconds() + kLeastMicroseconds;
  while (samples.size() < kSamples || NowInMicroseconds() < end) {
    const double start = NowInMicroseconds();
    for (int run = 0; run < runs; ++run) PF_RETURN_IF_ERROR(predictor.Run());
    PF_RETURN_IF_ERROR(Synchronize({device}));
    samples.push_back((NowInMicroseconds() - start) / runs);
  }
  return Median(samples);
}

StatusOr<std::vector<double>> TimeStepsOnCpu(size_t count, const Steps& steps) {
  std::vector<double> times(count);
  double last = NowInMicroseconds();
  PF_RETURN_IF_ERROR(steps([&](size_t step) {
    const double now = NowInMicroseconds();
    times[step] = now - std::exchange(last, now);
    return OkStatus();
  }));
  return times;
}

Status TimeOperators(Session& session, NetProfile& profile) {
  const size_t count = profile.operators.size();
  const Steps steps = [&](auto& observer) {
    return session.Run({.observer = observer});
  };
  const auto time = profile.device.is_cpu() ? TimeStepsOnCpu : TimeStepsOnGpu;
  std::vector<std::vector<double>> samples(count);
  for (size_t sample = 0; sample < kSamples; ++sample) {
    PF_ASSIGN_OR_RETURN(const std::vector<double> times, time(count, steps));
    for (size_t i = 0; i < count; ++i) samples[i].push_back(times[i]);
  }
  for (size_t i = 0; i < count; ++i) {
    profile.operators[i].microseconds = Median(samples[i]);
  }
  return OkStatus();
}

StatusOr<OperatorProfile> Describe(const Registry& registry, const Step& step,
                                   Device device) {
  const OperatorDef& def = step.instance->def();
  OperatorProfile row = {.type = def.type(), .name = def.name()};
  if (row.name.empty() && def.output_size() > 0) row.name = def.output(0);
  for (const TensorSpecs* specs : {&step.input_specs, &step.output_specs}) {
    for (const TensorSpec& spec : *specs) {
      row.floor_microseconds += MicrosecondsToMove(
          static_cast<double>(NumElements(spec.shape) * SizeOf(spec.type)));
    }
  }

  NetDef alone;
  *alone.add_op() = def;
  std::map<std::string, TensorSpec> inputs;
  for (int i = 0; i < def.input_size(); ++i) {
    inputs[def.input(i)] = step.input_specs[i];
  }
  const auto convolutions = TasksOfNet(registry, alone, inputs);
  if (!convolutions.ok()) return row;
  const ConvTask& task = convolutions->front();
  row.problem = ToString(task.problem);
  row.floor_microseconds = FloorMicroseconds(task.problem);
  if (device.is_cpu()) return row;
  PF_ASSIGN_OR_RETURN(const Selection selection, SelectForTask(device, task));
  row.solver = StrCat(selection.choice);
  row.workspace_bytes = selection.plan.workspace_bytes;
  return row;
}

}  // namespace

StatusOr<NetProfile> ProfileNet(const Registry& registry, Predictor& predictor,
                                Device device) {
  // The first run optimizes and searches, and the second records. A part
  // whose state first appears in the first run is recorded in the third.
  for (int run = 0; run < (device.is_cpu() ? 1 : 3); ++run) {
    PF_RETURN_IF_ERROR(predictor.Run());
  }
  PF_RETURN_IF_ERROR(Synchronize({device}));
  NetProfile profile = {.device = device};
  PF_ASSIGN_OR_RETURN(profile.microseconds, TimeWholeNet(predictor, device));

  Session& session = predictor.session();
  profile.replayed_operators = session.replayed_operators();
  profile.activation_bytes = session.activation_bytes();
  for (const Step* step : session.steps()) {
    PF_ASSIGN_OR_RETURN(profile.operators.emplace_back(),
                        Describe(registry, *step, device));
  }
  PF_RETURN_IF_ERROR(
      OnDevice(device, [&] { return TimeOperators(session, profile); }));
  return profile;
}

}  // namespace portafilter
