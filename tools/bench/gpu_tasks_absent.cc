// Takes the place of gpu_tasks.cc in a build without the CUDA toolkit.
#include "tools/bench/gpu_tasks.h"

namespace portafilter {

StatusOr<Measurement> MeasureTask(Device /*device*/, const ConvTask& /*task*/) {
  return QueryCuda().status();
}

StatusOr<HostTimes> MeasureHostTimes(const Registry& /*registry*/,
                                     Device /*device*/,
                                     const ConvTask& /*task*/) {
  return QueryCuda().status();
}

StatusOr<Selection> SelectForTask(Device /*device*/, const ConvTask& /*task*/) {
  return QueryCuda().status();
}

StatusOr<Explanation> ExplainTask(Device /*device*/, const ConvTask& /*task*/,
                                  const SearchObserver& /*observer*/) {
  return QueryCuda().status();
}

}  // namespace portafilter
