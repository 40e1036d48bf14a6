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
    list.Append(problem, buffers, problem.before, OperandBefore);
    return list;
  }

  static VectorSteps After(const ConvProblem& problem,
                           const ConvBuffers& buffers) {
    VectorSteps list(problem, problem.writes);
    list.Append(problem, buffers, problem.after, OperandAfter);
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
    list.Append(problem, buffers, problem.after, OperandAfter);
    return list;
  }

  __host__ __device__ bool empty() const { return count_ == 0; }

  // Calls visit(tensor) for each tensor that is added.
  template <typename T, typename Visit>
  __device__ __forceinline__ void ForEachAddend(const Visit& visit) const {
#pragma unroll 1
    for (int i = 0; i < count_; ++i) {
      if (steps_[i].step.kind == ConvStep::kAdd) {
        visit(static_cast<const T*>(steps_[i].operand));
      }
    }
  }

  // Positions count through the batch, and a negative one does not exist. Only
  // steps that may add read them.
  template <typename T, bool kMayAdd, int kRows>
  __device__ __forceinline__ void Apply(float (&values)[kRows][kStepChannels],
                                        int sample, int channel,
                                        const int (&positions)[kRows]) const {
#pragma unroll 1
    for (int i = 0; i < count_; ++i) {
      const Bound& bound = steps_[i];
      if (bound.step.kind == ConvStep::kActivate) {
        ActivateAll<T>(bound.step.activation, values);
      } else if (kMayAdd && bound.step.kind == ConvStep::kAdd) {
        Add(static_cast<const T*>(bound.operand) + channel, positions, values);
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
              const ConvSteps& steps, ConvTensor (*operand)(int)) {
    for (int i = 0; i < kMostSteps && steps[i].kind != ConvStep::kNone; ++i) {
      steps_[count_++] = {steps[i],
                          problem.form(operand(i)).type == DataType::kFloat32,
                          buffers.at(operand(i))};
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
  __device__ __forceinline__ void Add(
      const T* tensor, const int (&positions)[kRows],
      float (&values)[kRows][kStepChannels]) const {
    ChannelVector<T> addends[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      // Any position will do for one that does not exist, and saves a branch.
      addends[row] = ChannelVector<T>::Load(
          tensor + int64_t{std::max(positions[row], 0)} * channels_);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int c = 0; c < kStepChannels; ++c) values[row][c] += addends[row][c];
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
  Bound steps_[kMostSteps + 2] = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_VECTOR_STEPS_H_
