#include "graph/runtime/gpu_steps.h"

#include <chrono>
#include <cstdint>
#include <thread>

#include "core/cuda/event.h"

namespace portafilter {
namespace {

using std::chrono::microseconds;

void Sleep(void* count) {
  std::this_thread::sleep_for(microseconds(reinterpret_cast<intptr_t>(count)));
}

}  // namespace

StatusOr<std::vector<double>> TimeStepsOnGpu(size_t count, const Steps& steps) {
  std::vector<TimingEvent> events;
  for (size_t i = 0; i <= count; ++i) {
    PF_ASSIGN_OR_RETURN(const TimingEvent event, TimingEvent::Create());
    events.push_back(event);
  }
  const auto queue = [&] {
    PF_RETURN_IF_ERROR(events[0].Record(nullptr));
    return steps([&](size_t step) { return events[step + 1].Record(nullptr); });
  };

  // The stream is held for longer than the host takes to queue it all, so that
  // a short step's time is the GPU's own.
  const auto start = std::chrono::steady_clock::now();
  PF_RETURN_IF_ERROR(queue());
  const auto hold = std::chrono::duration_cast<microseconds>(
      2 * (std::chrono::steady_clock::now() - start));
  PF_RETURN_IF_ERROR(PF_CUDA(cudaLaunchHostFunc, nullptr, Sleep,
                             reinterpret_cast<void*>(hold.count())));
  PF_RETURN_IF_ERROR(queue());

  std::vector<double> times(count);
  for (size_t i = 0; i < count; ++i) {
    PF_ASSIGN_OR_RETURN(times[i], events[i + 1].MicrosecondsSince(events[i]));
  }
  return times;
}

}  // namespace portafilter
