// The arithmetic on one thread's run of N adjacent channels.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_RUNS_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_RUNS_H_

#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "core/data_type.h"
#include "operators/common/adjacent.h"
#include "operators/common/job.h"
#include "operators/conv/activation.h"

#ifdef __CUDACC__
#include "core/cuda/ptx.h"
#endif

namespace portafilter {

// The run as it is stored. Whole words keep a vector in four registers.
template <typename T, int N>
struct alignas(N * sizeof(T)) Run {
  using Real = Accumulator<T>;

  PF_HOST_DEVICE static Run Of(const Real (&values)[N]) {
    Run run = {};
    if constexpr (N == 1) {
      run.words[0] = static_cast<T>(values[0]);
    } else {
#ifdef __CUDA_ARCH__
      for (int i = 0; i < N / 2; ++i) {
        run.words[i] = PackPair<T>(values[2 * i], values[2 * i + 1]);
      }
#endif
    }
    return run;
  }

  PF_HOST_DEVICE Real operator[](int c) const {
    if constexpr (N == 1) {
      return words[0];
    } else {
      T value;
      value.bits = static_cast<uint16_t>(words[c / 2] >> (c % 2 * 16));
      return value;
    }
  }

  std::conditional_t<N == 1, T, uint32_t> words[CeilDiv(N, 2)];
};

// What a pass is compiled for. A GPU thread's sums of 16-bit values are short
// enough for float32.
template <typename Element, int N, typename SumType>
struct RunForm {
  static constexpr int kChannels = N;
  using Real = Accumulator<Element>;
  using Stored = Run<Element, N>;
  using Sum = SumType;
};

// Calls `body` with the widest form that the arrays allow.
template <typename Backend, typename Body>
Status DispatchRunForm(DataType type, int64_t channels,
                       std::initializer_list<const void*> arrays,
                       const Body& body) {
  return DispatchFloat(type, [&]<typename T>(T) {
    if constexpr (sizeof(T) == 2 && !std::is_same_v<Backend, CpuBackend>) {
      if (HasWholePacks<T>(channels, arrays)) {
        return body(RunForm<T, Pack<T>::kSize, float>());
      }
    }
    return body(RunForm<T, 1, double>());
  });
}

inline constexpr Activation::Kind kNormActivations[] = {
    Activation::kIdentity, Activation::kRelu,      Activation::kRelu6,
    Activation::kSilu,     Activation::kLeakyRelu, Activation::kGelu,
    Activation::kHardSwish};

template <Activation::Kind kKind>
using KnownKind = std::integral_constant<Activation::Kind, kKind>;

// One branch serves a whole run.
template <typename Body>
PF_HOST_DEVICE void WithKnownKind(Activation activation, const Body& body) {
  const Activation::Kind kind = activation.kind;
  if (kind == Activation::kRelu) {
    body(KnownKind<Activation::kRelu>());
  } else if (kind == Activation::kSilu) {
    body(KnownKind<Activation::kSilu>());
  } else if (kind == Activation::kLeakyRelu) {
    body(KnownKind<Activation::kLeakyRelu>());
  } else if (kind == Activation::kRelu6) {
    body(KnownKind<Activation::kRelu6>());
  } else if (kind == Activation::kHardSwish) {
    body(KnownKind<Activation::kHardSwish>());
  } else if (kind == Activation::kGelu) {
    body(KnownKind<Activation::kGelu>());
  }
}

// Runs of several channels are in 16 bits, for which the GPU's approximate
// instructions are exact enough.
template <int N, typename Real>
PF_HOST_DEVICE Real LogisticInRun(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (N > 1) return __fdividef(1, 1 + __expf(-x));
#endif
  return Logistic(x);
}

template <typename Real, int N>
PF_HOST_DEVICE void ActivateRun(Activation activation, Real (&values)[N]) {
  if (activation == Activation::kIdentity) return;
  WithKnownKind(activation, [&](auto known) {
    constexpr Activation::Kind kKind = decltype(known)::value;
    for (Real& z : values) {
      if constexpr (kKind == Activation::kSilu) {
        z *= LogisticInRun<N>(z);
      } else if constexpr (kKind == Activation::kHardSwish) {
        z = z >= 3 ? z : z * Rectify(Activation::kRelu, z + 3) * Real(1.0 / 6);
      } else {
        z = Activate(Activation(kKind, activation.alpha), z);
      }
    }
  });
}

// Turns the gradients of the results into those of the arguments `z`.
template <typename Real, int N>
PF_HOST_DEVICE void DifferentiateRun(Activation activation, const Real (&z)[N],
                                     Real (&gradients)[N]) {
  if (activation == Activation::kIdentity) return;
  WithKnownKind(activation, [&](auto known) {
    constexpr Activation::Kind kKind = decltype(known)::value;
    for (int c = 0; c < N; ++c) {
      Real& g = gradients[c];
      if constexpr (kKind == Activation::kSilu) {
        const Real gate = LogisticInRun<N>(z[c]);
        g *= gate * (1 + z[c] * (1 - gate));
      } else if constexpr (kKind == Activation::kLeakyRelu) {
        // A norm whose scale starts at zero gives zeros, which count as below.
        g = z[c] > 0 ? g : activation.alpha * g;
      } else if constexpr (kKind == Activation::kHardSwish) {
        const Real slope = z[c] * Real(1.0 / 3) + Real(0.5);
        g = z[c] <= -3 ? 0 : (z[c] >= 3 ? g : g * slope);
      } else {
        g = Differentiate(Activation(kKind), z[c], g);
      }
    }
  });
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_RUNS_H_
