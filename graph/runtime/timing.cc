#include "graph/runtime/timing.h"

#include <chrono>
#include <utility>

#include "core/median.h"
#include "graph/runtime/gpu_steps.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

constexpr size_t kSamples = 5;

double NowInMicroseconds() {
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// By the host's clock, so all that a caller pays for is in it.
StatusOr<double> TimeWholeNet(const std::function<Status()>& run_once,
                              Device device) {
  constexpr double kLeastMicroseconds = 2e5;
  const int runs = device.is_cpu() ? 1 : 10;
  std::vector<double> samples;
  const double end = NowInMicroseconds() + kLeastMicroseconds;
  while (samples.size() < kSamples || NowInMicroseconds() < end) {
    const double start = NowInMicroseconds();
    for (int run = 0; run < runs; ++run) PF_RETURN_IF_ERROR(run_once());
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

Status TimeOperators(Session& session, std::vector<double>& medians) {
  const size_t count = session.steps().size();
  const Steps steps = [&](auto& observer) {
    return session.Run({.observer = observer});
  };
  const auto time =
      session.net().device().is_cpu() ? TimeStepsOnCpu : TimeStepsOnGpu;
  std::vector<std::vector<double>> samples(count);
  for (size_t sample = 0; sample < kSamples; ++sample) {
    PF_ASSIGN_OR_RETURN(const std::vector<double> times, time(count, steps));
    for (size_t i = 0; i < count; ++i) samples[i].push_back(times[i]);
  }
  for (std::vector<double>& times : samples) medians.push_back(Median(times));
  return OkStatus();
}

}  // namespace

StatusOr<SessionTimes> TimeSession(Session& session,
                                   const std::function<Status()>& run_once) {
  const Device device = session.net().device();
  // The first run optimizes and searches, and the second records. A part
  // whose state first appears in the first run is recorded in the third.
  for (int run = 0; run < (device.is_cpu() ? 1 : 3); ++run) {
    PF_RETURN_IF_ERROR(run_once());
  }
  PF_RETURN_IF_ERROR(Synchronize({device}));
  SessionTimes times;
  PF_ASSIGN_OR_RETURN(times.whole, TimeWholeNet(run_once, device));
  times.replayed_operators = session.replayed_operators();
  PF_RETURN_IF_ERROR(
      OnDevice(device, [&] { return TimeOperators(session, times.steps); }));
  return times;
}

std::string LabelOf(const Step& step) {
  const OperatorDef& def = step.instance->def();
  return def.name().empty() && def.output_size() > 0 ? def.output(0)
                                                     : def.name();
}

}  // namespace portafilter
