// Runs a problem's steps in registers, on eight neighbouring channels of a few
// positions. The tensors are dense, channels-last and aligned.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_VECTOR_STEPS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_VECTOR_STEPS_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "operators/conv/problem.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/quick_activation.h"
#include "operators/conv/solvers/common/words.h"

namespace portafilter {

inline constexpr int kStepChannels = 8;

// That many values of T, as they lie in memory.
template <typename T>
struct ChannelVector {
  static constexpr int kParts = kStepChannels / kPerVector<T>;

  static __device__ __forceinline__ ChannelVector Load(const T* from) {
    ChannelVector vector;
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      vector.parts[i] = reinterpret_cast<const uint4*>(from)[i];
    }
    return vector;
  }

  static __device__ __forceinline__ ChannelVector
  Round(const float (&values)[kStepChannels]) {
    ChannelVector vector;
    uint32_t words[kStepChannels / kPerWord<T>];
#pragma unroll
    for (int i = 0; i < kStepChannels / kPerWord<T>; ++i) {
      if constexpr (sizeof(T) == 4) {
        words[i] = __float_as_uint(values[i]);
      } else {
        words[i] = PackPair<T>(values[2 * i], values[2 * i + 1]);
      }
    }
    memcpy(vector.parts, words, sizeof(words));
    return vector;
  }

  __device__ __forceinline__ void Store(T* to) const {
#pragma unroll
    for (int i = 0; i < kParts; ++i) reinterpret_cast<uint4*>(to)[i] = parts[i];
  }

  __device__ __forceinline__ T operator[](int i) const {
    T values[kStepChannels];
    memcpy(static_cast<void*>(values), parts, sizeof(values));
    return values[i];
  }

  __device__ __forceinline__ void Widen(float (&values)[kStepChannels]) const {
#pragma unroll
    for (int i = 0; i < kStepChannels; ++i) values[i] = (*this)[i];
  }

  uint4 parts[kParts];
};

class VectorSteps {
 public:
  // None.
  VectorSteps() = default;

  static VectorSteps Before(const ConvProblem& problem,
                            const ConvBuffers& buffers) {
    VectorSteps list(problem, Opposite(problem.writes));
    for (int i = 0; i < kMostSteps; ++i) {
      list.Append(problem, buffers, problem.before[i], OperandBefore(i));
    }
    return list;
  }

  static VectorSteps After(const ConvProblem& problem,
                           const ConvBuffers& buffers) {
    VectorSteps list(problem, problem.writes);
    list.AppendAfter(problem, buffers);
    return list;
  }

  // With the problem's activation first, and its residual unless that has been
  // added.
  static VectorSteps AfterBias(const ConvProblem& problem,
                               const ConvBuffers& buffers, bool has_residual) {
    VectorSteps list(problem, problem.writes);
    if (problem.residual && !has_residual) {
      list.steps_[list.count_++] = {{ConvStep::kAdd}, false, buffers.residual};
    }
    if (problem.activation != Activation::kIdentity) {
      list.steps_[list.count_++] = {{ConvStep::kActivate, problem.activation}};
    }
    list.AppendAfter(problem, buffers);
    return list;
  }

  __host__ __device__ bool empty() const { return count_ == 0; }

  // What the second of the statistics multiplies the results by, or null for
  // themselves.
  template <typename T>
  __device__ __forceinline__ const T* correlated() const {
    return static_cast<const T*>(correlated_);
  }

  // Calls visit(tensor) for each one of the output's shape that is read.
  template <typename T, typename Visit>
  __device__ __forceinline__ void ForEachImage(const Visit& visit) const {
#pragma unroll 1
    for (int i = 0; i < count_ + (correlated_ != nullptr ? 1 : 0); ++i) {
      if (i == count_ || steps_[i].step.reads_image()) {
        visit(static_cast<const T*>(i == count_ ? correlated_
                                                : steps_[i].operand));
      }
    }
  }

  // Loads such a tensor's rows, from that channel on.
  template <typename T, int kRows>
  __device__ __forceinline__ void LoadRows(
      const T* channel, const int (&positions)[kRows],
      ChannelVector<T> (&rows)[kRows]) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      // Any position will do for one that does not exist, and saves a branch.
      rows[row] = ChannelVector<T>::Load(
          channel + int64_t{std::max(positions[row], 0)} * channels_);
    }
  }

  // Positions count through the batch, and a negative one does not exist. Only
  // steps that may read an image need them.
  template <typename T, bool kMayReadImage, int kRows>
  __device__ __forceinline__ void Apply(float (&values)[kRows][kStepChannels],
                                        int sample, int channel,
                                        const int (&positions)[kRows]) const {
#pragma unroll 1
    for (int i = 0; i < count_; ++i) {
      const Bound& bound = steps_[i];
      if (bound.step.kind == ConvStep::kActivate) {
        ActivateAll<T>(bound.step.activation, values);
      } else if (kMayReadImage && bound.step.reads_image()) {
        ApplyImage(bound.step, static_cast<const T*>(bound.operand) + channel,
                   positions, values);
      } else {
        ApplyRow<T>(i, sample, channel, values);
      }
    }
  }

  // The operand of a step that has rows. Snake has a second.
  template <typename T>
  __device__ __forceinline__ void LoadOperand(int step, int sample, int channel,
                                              float (&operands)[kStepChannels],
                                              bool second = false) const {
    const Bound& bound = steps_[step];
    const int row = bound.step.by_sample() ? sample : (second ? 1 : 0);
    const int64_t index = int64_t{row} * channels_ + channel;
    if (bound.is_float32) {
      ChannelVector<float>::Load(static_cast<const float*>(bound.operand) +
                                 index)
          .Widen(operands);
    } else {
      ChannelVector<T>::Load(static_cast<const T*>(bound.operand) + index)
          .Widen(operands);
    }
  }

 private:
  struct Bound {
    ConvStep step;
    bool is_float32;
    const void* operand;
  };

  VectorSteps(const ConvProblem& problem, Side side)
      : channels_(static_cast<int>(problem.layout(side).channels)) {}

  void Append(const ConvProblem& problem, const ConvBuffers& buffers,
              const ConvStep& step, ConvTensor operand) {
    if (step.kind == ConvStep::kCorrelate) {
      correlated_ = buffers.at(operand);
    } else if (step.kind != ConvStep::kNone) {
      steps_[count_++] = {step,
                          problem.form(operand).type == DataType::kFloat32,
                          buffers.at(operand)};
    }
  }

  void AppendAfter(const ConvProblem& problem, const ConvBuffers& buffers) {
    for (int i = 0; i < kMostSteps; ++i) {
      Append(problem, buffers, problem.after[i], problem.ReadAfter(i));
    }
  }

  template <typename T, int kRows>
  static __device__ __forceinline__ void ActivateAll(
      Activation activation, float (&values)[kRows][kStepChannels]) {
    if constexpr (sizeof(T) == 2) {
      ActivateQuickly(activation, values);
    } else {
      quick::MapAll(values,
                    [&](float x) { return ActivateOutOfLine(activation, x); });
    }
  }

  template <typename T, int kRows>
  __device__ __forceinline__ void ApplyImage(
      const ConvStep& step, const T* channel, const int (&positions)[kRows],
      float (&values)[kRows][kStepChannels]) const {
    ChannelVector<T> others[kRows];
    LoadRows(channel, positions, others);
    const auto for_each = [&](const auto& change) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int c = 0; c < kStepChannels; ++c) {
          values[row][c] = change(values[row][c], others[row][c]);
        }
      }
    };
    if (step.kind == ConvStep::kAdd) {
      for_each([](float x, float addend) { return x + addend; });
    } else {
      for_each([slope = Slope(step.activation)](float x, float result) {
        return slope(result, x);
      });
    }
  }

  template <typename T, int kRows>
  __device__ __forceinline__ void ApplyRow(
      int step, int sample, int channel,
      float (&values)[kRows][kStepChannels]) const {
    const Bound& bound = steps_[step];
    const auto for_each = [&](const auto& change) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int c = 0; c < kStepChannels; ++c) change(values[row][c], c);
      }
    };
    float first[kStepChannels];
    LoadOperand<T>(step, sample, channel, first);
    if (bound.step.scales()) {
      for_each([&](float& x, int c) { x *= first[c]; });
    } else if (bound.step.kind != ConvStep::kSnake) {
      for_each([&](float& x, int c) { x += first[c]; });
    } else {
      float gains[kStepChannels];
      LoadOperand<T>(step, sample, channel, gains, /*second=*/true);
      for_each([&](float& x, int c) {
        const float sine =
            sizeof(T) == 2 ? quick::Sine(first[c] * x) : std::sin(first[c] * x);
        x += gains[c] * sine * sine;
      });
    }
  }

  int count_ = 0;
  int channels_ = 0;
  const void* correlated_ = nullptr;
  Bound steps_[kMostSteps + 2] = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_VECTOR_STEPS_H_
