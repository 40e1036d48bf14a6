// Short 1D filters. An item is an aligned vector of the target. Its window
// comes from aligned vectors too, shifted in registers, so that every access is
// wide whatever the lengths and the padding.
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"
#include "operators/conv/solvers/kernels/depthwise_planar/streaming.h"

namespace portafilter::planar {
namespace {

constexpr int kItemsInFlight = 2;

// target[i] = sum over j of filter[j] * source[i + j - pad]
struct Lines {
  __device__ __forceinline__ int Tap(int j, int taps) const {
    if (j >= taps) return -1;
    return flipped ? taps - 1 - j : j;
  }

  int source_length, target_length;
  int source_size, target_size;
  int pad;
  bool flipped;
  int first;  // Items start before the target where db needs more source.
  Divisor items_per_line;
};

// N values of a line, from anywhere in it; zeros outside it.
template <typename T, int N, bool kAligned>
class Window {
 public:
  // `line` is the index of the line's start in a tensor of `size` values.
  __device__ __forceinline__ void Load(const T* tensor, int size, int line,
                                       int start) {
    tensor_ = tensor;
    whole_ = size & -kVector;
    start_ = start;
    index_ = line + start;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const int at = (index_ & -kVector) + v * kVector;
      const auto* from = reinterpret_cast<const uint4*>(tensor + at);
      const uint4 bits = InRange(at, whole_) ? *from : uint4{};
      memcpy(words_ + 4 * v, &bits, sizeof(bits));
    }
  }

  __device__ __forceinline__ void Unpack(int length, float (&values)[N]) {
    if constexpr (!kAligned) Shift();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        values[i] = __uint_as_float(words_[i]);
      } else {
        T value;
        value.bits = words_[i / 2] >> (i % 2 * 16);
        values[i] = value;
      }
    }
    if (index_ + N > whole_) {
      // The tensor may end with part of a vector, which was not loaded.
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (InRange(start_ + i, length)) values[i] = tensor_[index_ + i];
      }
    }
    if (start_ >= 0 && start_ + N <= length) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (!InRange(start_ + i, length)) values[i] = 0;
    }
  }

 private:
  static constexpr int kVector = kPerVector<T>;
  static constexpr int kVectors =
      CeilDiv(N + (kAligned ? 0 : kVector - 1), kVector);
  static constexpr int kWords = 4 * kVectors;

  __device__ __forceinline__ void Shift() {
    const int bytes = (index_ & (kVector - 1)) * static_cast<int>(sizeof(T));
#pragma unroll
    for (int words = 2; words > 0; --words) {
#pragma unroll
      for (int i = 0; i + words < kWords; ++i) {
        words_[i] = (bytes & 4 * words) != 0 ? words_[i + words] : words_[i];
      }
    }
    if constexpr (sizeof(T) == 2) {
#pragma unroll
      for (int i = 0; i + 1 < kWords; ++i) {
        words_[i] = __funnelshift_r(words_[i], words_[i + 1], 8 * bytes);
      }
    }
  }

  uint32_t words_[kWords];
  const T* tensor_;
  int whole_, start_, index_;
};

// The location of an item's sums, for the epilogue.
struct VectorInLine {
  template <typename T, int N>
  __device__ __forceinline__ void Load(const T* tensor,
                                       float (&values)[N]) const {
    Window<T, N, true> window;
    window.Load(tensor, lines.target_size, index - start, start);
    window.Unpack(lines.target_length, values);
  }

  template <typename T, int N>
  __device__ __forceinline__ void Store(const float (&sums)[N],
                                        T* tensor) const {
    T* const to = tensor + index;
    Packed<T, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = T(sums[i]);
    if (start >= 0 && start + N <= lines.target_length) {
      values.Store(to);
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (InRange(start + i, lines.target_length)) to[i] = values[i];
    }
  }

  const Lines& lines;
  int index;  // In the tensor.
  int start;  // In the line.
};

template <typename T, int kTaps, bool kGradients>
__global__ void __launch_bounds__(kStreamThreads, kGradients ? 3 : 4)
    Line(Lines lines, Streams<T> io) {
  FollowEarlierKernel();
  constexpr int N = kPerVector<T>;
  const auto [channel, part] = io.parts.Divide(blockIdx.x);
  float filter[kTaps] = {};
#pragma unroll
  for (int j = 0; j < kTaps; ++j) {
    const int tap = lines.Tap(j, io.taps);
    if (tap >= 0 && io.w != nullptr) filter[j] = io.w[channel * io.taps + tap];
  }
  const Epilogue& epilogue = io.epilogue;
  const float bias = epilogue.Bias<T>(channel);
  float gradients[kTaps + 1] = {};

  const int end = std::min(io.items, (part + 1) * io.items_per_part);
#pragma unroll 1
  for (int item = part * io.items_per_part + threadIdx.x; item < end;
       item += kItemsInFlight * kStreamThreads) {
    Window<T, N + kTaps - 1, false> sources[kItemsInFlight];
    Window<T, N, true> targets[kItemsInFlight];
    int starts[kItemsInFlight];
    int indexes[kItemsInFlight];
#pragma unroll
    for (int u = 0; u < kItemsInFlight; ++u) {
      // A turn past the end repeats the last item's loads.
      const auto [sample, vector] = lines.items_per_line.Divide(
          std::min(item + u * kStreamThreads, end - 1));
      const int line = sample * io.channels + channel;
      const int target = line * lines.target_length;
      indexes[u] = ((target + lines.first) & -N) + vector * N;
      starts[u] = indexes[u] - target;
      sources[u].Load(io.source, lines.source_size, line * lines.source_length,
                      starts[u] - lines.pad);
      if constexpr (kGradients) {
        targets[u].Load(io.target, lines.target_size, target, starts[u]);
      }
    }
#pragma unroll
    for (int u = 0; u < kItemsInFlight; ++u) {
      if (item + u * kStreamThreads >= end) break;
      float window[N + kTaps - 1];
      sources[u].Unpack(lines.source_length, window);
      if constexpr (kGradients) {
        float own[N];
        targets[u].Unpack(lines.target_length, own);
#pragma unroll
        for (int i = 0; i < N; ++i) {
#pragma unroll
          for (int j = 0; j < kTaps; ++j)
            gradients[j] += own[i] * window[i + j];
          gradients[kTaps] += window[i];
        }
        if (epilogue.out<T>() == nullptr) continue;
      }
      float sums[N];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        sums[i] = bias;
#pragma unroll
        for (int j = 0; j < kTaps; ++j) sums[i] += filter[j] * window[i + j];
      }
      const VectorInLine location = {lines, indexes[u], starts[u]};
      if constexpr (kGradients) {
        location.Store(sums, epilogue.out<T>());
      } else {
        epilogue.Finish<T>(sums, location);
      }
    }
  }
  if constexpr (kGradients) {
    StoreGradients(io, gradients, 1,
                   [&](int, int, int j) { return lines.Tap(j, io.taps); });
  }
}

class DepthwiseLine final : public StreamingSolver {
 public:
  DepthwiseLine() : StreamingSolver("depthwise_line") {}

 private:
  StatusOr<ConvPlan> Plan(const ConvRequest& request,
                          int turns) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    const ConvAxis& axis = g.width();
    if (g.rank() != 1 || axis.kernel > 8 || axis.stride != 1 ||
        axis.dilation != 1) {
      return Unsupported(
          "it takes 1D filters of up to 8 adjacent taps, at a "
          "stride of one");
    }
    if (problem.alignment != kMaxAlignment) {
      return Unsupported("a tensor is not aligned to 16 bytes");
    }
    const Side source = SourceOf(problem);
    Lines lines = {
        static_cast<int>(problem.layout(source).positions),
        static_cast<int>(problem.layout(Opposite(source)).positions),
        static_cast<int>(problem.size(source)),
        static_cast<int>(problem.size(Opposite(source))),
        static_cast<int>(source == Side::kY ? axis.kernel - 1 - axis.pad
                                            : axis.pad),
        source == Side::kY};
    int end = lines.target_length;
    if (problem.has_bias_gradient()) {
      lines.first = std::min(0, lines.pad);
      end = std::max(end, lines.source_length + lines.pad);
    }
    const int vector = kMaxAlignment / static_cast<int>(SizeOf(problem.type));
    const int most_early = lines.target_length % vector == 0
                               ? lines.first & (vector - 1)
                               : vector - 1;
    lines.items_per_line =
        Divisor(CeilDiv(end - lines.first + most_early, vector));
    const int64_t items = g.batch * lines.items_per_line.value();
    PF_RETURN_IF_ERROR(CheckItems(problem, items));
    return DispatchWordType(problem.type, [&]<typename T>(T) {
      const auto four = problem.wgrad ? Line<T, 4, true> : Line<T, 4, false>;
      const auto eight = problem.wgrad ? Line<T, 8, true> : Line<T, 8, false>;
      return PlanStreaming(request, axis.kernel <= 4 ? four : eight, lines,
                           items, kItemsInFlight * kStreamThreads, turns);
    });
  }
};

}  // namespace
}  // namespace portafilter::planar

namespace portafilter {

const ConvSolver& DepthwiseLineSolver() {
  static const auto* const solver = new planar::DepthwiseLine;
  return *solver;
}

}  // namespace portafilter
