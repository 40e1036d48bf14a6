#include "core/cuda/launch.h"
#include "operators/conv/activation_gradient.h"

namespace portafilter {
namespace {

template <typename T>
struct RunGroup {
  __device__ void operator()(int64_t group) const { task.Run<T>(group); }

  ActivationGradientTask task;
};

}  // namespace

Status RunActivationGradientOnGpu(const ActivationGradientTask& task,
                                  Stream stream) {
  return DispatchFloat(task.type, [&]<typename T>(T) {
    return LaunchForEachIndex(task.groups, stream, RunGroup<T>{task});
  });
}

}  // namespace portafilter
