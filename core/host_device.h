// Lets one function serve both the CPU and CUDA kernels.
#ifndef PORTAFILTER_CORE_HOST_DEVICE_H_
#define PORTAFILTER_CORE_HOST_DEVICE_H_

#ifdef __CUDACC__
#define PF_HOST_DEVICE __host__ __device__
#else
#define PF_HOST_DEVICE
#endif

namespace portafilter {

// For a >= 0 and b > 0.
template <typename A, typename B>
PF_HOST_DEVICE constexpr auto CeilDiv(A a, B b) {
  return (a + b - 1) / b;
}

template <typename A, typename B>
PF_HOST_DEVICE constexpr auto RoundUp(A a, B multiple) {
  return CeilDiv(a, multiple) * multiple;
}

// Rounds towards minus infinity. For b > 0.
template <typename A, typename B>
PF_HOST_DEVICE constexpr auto FloorDiv(A a, B b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_HOST_DEVICE_H_
