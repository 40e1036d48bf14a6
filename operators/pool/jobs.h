// Pooling and its gradient.
#ifndef PORTAFILTER_OPERATORS_POOL_JOBS_H_
#define PORTAFILTER_OPERATORS_POOL_JOBS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/data_type.h"
#include "operators/common/adjacent.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

// Positions [begin, end) along one axis.
struct PoolSpan {
  PF_HOST_DEVICE int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

struct PoolAxis {
  // The input positions in the window of output position `at`.
  PF_HOST_DEVICE PoolSpan InputsOf(int64_t at) const {
    const int64_t start = at * stride.value() - pad_head;
    return {std::max<int64_t>(start, 0), std::min(start + kernel, in.value())};
  }

  // The output positions whose windows hold input position `at`.
  PF_HOST_DEVICE PoolSpan OutputsOf(int64_t at) const {
    const int64_t padded = at + pad_head;
    if (padded < 0) return {0, 0};
    return {padded < kernel ? 0 : stride.Divide(padded - kernel) + 1,
            std::min(stride.Divide(padded) + 1, out.value())};
  }

  // As InputsOf, but it starts at a tap.
  PF_HOST_DEVICE PoolSpan TapsOf(int64_t at) const {
    const int64_t start = at * stride.value() - pad_head;
    const int64_t skipped = start < 0 ? CeilDiv(-start, dilation) : 0;
    return {start + skipped * dilation, InputsOf(at).end};
  }

  // The taps that lie in the input or its padding.
  PF_HOST_DEVICE int64_t PaddedTapsOf(int64_t at) const {
    const int64_t left = pad_head + in.value() + pad_tail - at * stride.value();
    return CeilDiv(kernel < left ? kernel : left, dilation);
  }

  // The most that InputsOf and OutputsOf can span.
  int64_t MostInputs() const { return std::min(kernel, in.value()); }
  int64_t MostOutputs() const {
    return std::min(CeilDiv(kernel, stride.value()), out.value());
  }

  WideDivisor in;
  WideDivisor out;
  WideDivisor stride;
  int64_t kernel = 1;  // With the gaps that a dilation leaves.
  int64_t pad_head = 0;
  int64_t pad_tail = 0;
  int64_t dilation = 1;
};

// Views X as [outer, depth, height, width, inner], and Y likewise. The channels
// are in `outer` under NCHW and in `inner` under NHWC. No window is empty.
struct PoolAxes {
  WideDivisor inner;
  PoolAxis depth;
  PoolAxis height;
  PoolAxis width;
};

struct PoolGeometry {
  PoolAxes axes;
  int64_t x_count = 0;
  int64_t y_count = 0;
  // Whether each image has one window, which holds all of it.
  bool whole_image = false;
  // Whether windows have gaps, or count a padding that they may overhang.
  bool is_irregular = false;
};

// What a window's elements turn into. A choice at run time, since it is the
// same for all threads and halves the number of kernels.
struct PoolRule {
  template <typename V>
  PF_HOST_DEVICE V Start() const {
    return takes_max ? -std::numeric_limits<V>::infinity() : 0;
  }

  template <typename V>
  PF_HOST_DEVICE V operator()(V a, V b) const {
    return takes_max ? Larger()(a, b) : a + b;
  }

  // Divides an average's sum. The window holds `count` real elements.
  template <typename V>
  PF_HOST_DEVICE V Finish(V value, int64_t count) const {
    if (takes_max) return value;
    return value / (fixed_count > 0 ? static_cast<V>(fixed_count)
                                    : static_cast<V>(count));
  }

  bool takes_max = false;
  double fixed_count = 0;  // Zero divides by the real elements.
};

// What a window's elements have come to so far, for each of a thread's
// channels, in the type V.
template <typename T, int kCount, typename V>
struct PoolTotals {
  PF_HOST_DEVICE explicit PoolTotals(const PoolRule& rule) {
    for (int i = 0; i < kCount; ++i) values[i] = rule.Start<V>();
  }

  // By value, which makes it one load.
  PF_HOST_DEVICE void Add(const PoolRule& rule, Adjacent<T, kCount> more) {
    if (rule.takes_max) {
      for (int i = 0; i < kCount; ++i) {
        values[i] = Larger()(values[i], static_cast<V>(more.items[i]));
      }
    } else {
      for (int i = 0; i < kCount; ++i) values[i] += more.items[i];
    }
  }

  PF_HOST_DEVICE Adjacent<T, kCount> Finish(const PoolRule& rule,
                                            int64_t count) const {
    Adjacent<T, kCount> result;
    for (int i = 0; i < kCount; ++i) {
      result.items[i] = static_cast<T>(
          static_cast<Accumulator<T>>(rule.Finish(values[i], count)));
    }
    return result;
  }

  V values[kCount];
};

// With a kCount, `inner` counts in runs of that many channels.
template <typename T, int kCount, typename Sum>
struct PoolBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto& [inner, depth, height, width] = axes;
    int64_t outer = index;
    const int64_t channel = inner.Peel(outer);
    const PoolSpan ws = width.InputsOf(width.out.Peel(outer));
    const PoolSpan hs = height.InputsOf(height.out.Peel(outer));
    const PoolSpan ds = depth.InputsOf(depth.out.Peel(outer));
    PoolTotals<T, kCount, Sum> totals(rule);
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        const int64_t row =
            ((outer * depth.in.value() + d) * height.in.value() + h) *
            width.in.value();
        AddRow(&x[(row + ws.begin) * inner.value() + channel], ws.size(),
               totals);
      }
    }
    y[index] = totals.Finish(rule, ds.size() * hs.size() * ws.size());
  }

  // Reads ahead, since one load at a time cannot keep the memory busy.
  PF_HOST_DEVICE void AddRow(const Adjacent<T, kCount>* row, int64_t count,
                             PoolTotals<T, kCount, Sum>& totals) const {
    constexpr int kAhead = 3;
    for (int64_t first = 0; first < count; first += kAhead) {
      Adjacent<T, kCount> read[kAhead];
      for (int i = 0; i < kAhead; ++i) {
        read[i] = row[std::min(first + i, count - 1) * axes.inner.value()];
      }
      for (int i = 0; i < kAhead; ++i) {
        if (first + i < count) totals.Add(rule, read[i]);
      }
    }
  }

  PoolAxes axes;
  PoolRule rule;
  const Adjacent<T, kCount>* x;
  Adjacent<T, kCount>* y;
};

template <typename T, int kCount, typename Sum>
struct WholeImagePoolBody {
  template <typename Team>
  PF_HOST_DEVICE void operator()(int64_t index, const Team& team) const {
    int64_t outer = index;
    const int64_t channel = inner.Peel(outer);
    PoolTotals<T, kCount, Sum> totals(rule);
    for (int64_t i = team.first(); i < area; i += team.step()) {
      totals.Add(rule, x[(outer * area + i) * inner.value() + channel]);
    }
    for (int i = 0; i < kCount; ++i) {
      totals.values[i] = team.Combine(totals.values[i], rule);
    }
    if (team.leads()) y[index] = totals.Finish(rule, area);
  }

  WideDivisor inner;
  int64_t area;
  PoolRule rule;
  const Adjacent<T, kCount>* x;
  Adjacent<T, kCount>* y;
};

template <typename T>
struct IrregularPoolBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto& [inner, depth, height, width] = axes;
    int64_t outer = index;
    const int64_t channel = inner.Peel(outer);
    const int64_t column = width.out.Peel(outer);
    const int64_t row = height.out.Peel(outer);
    const int64_t frame = depth.out.Peel(outer);
    const PoolSpan ws = width.TapsOf(column);
    const PoolSpan hs = height.TapsOf(row);
    const PoolSpan ds = depth.TapsOf(frame);
    auto total = rule.Start<double>();
    int64_t count = 0;
    for (int64_t d = ds.begin; d < ds.end; d += depth.dilation) {
      for (int64_t h = hs.begin; h < hs.end; h += height.dilation) {
        const int64_t line =
            ((outer * depth.in.value() + d) * height.in.value() + h) *
            width.in.value();
        for (int64_t w = ws.begin; w < ws.end; w += width.dilation, ++count) {
          total = rule(total, static_cast<double>(
                                  x[(line + w) * inner.value() + channel]));
        }
      }
    }
    if (rule.fixed_count > 0) {
      count = depth.PaddedTapsOf(frame) * height.PaddedTapsOf(row) *
              width.PaddedTapsOf(column);
    }
    y[index] = static_cast<T>(
        static_cast<Accumulator<T>>(rule.takes_max ? total : total / count));
  }

  PoolAxes axes;
  PoolRule rule;
  const T* x;
  T* y;
};

// Each element of dX gathers from its windows, so no atomics are needed.
template <typename T, int kCount, typename Sum>
struct PoolGradientBody {
  using V = Accumulator<T>;
  using Run = Adjacent<T, kCount>;

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto& [inner, depth, height, width] = axes;
    int64_t outer = index;
    const int64_t channel = inner.Peel(outer);
    const PoolSpan ws = width.OutputsOf(width.in.Peel(outer));
    const PoolSpan hs = height.OutputsOf(height.in.Peel(outer));
    const PoolSpan ds = depth.OutputsOf(depth.in.Peel(outer));
    Sum sums[kCount] = {};
    const Run own = rule.takes_max ? x[index] : Run{};
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        const int64_t row =
            ((outer * depth.out.value() + d) * height.out.value() + h) *
            width.out.value();
        for (int64_t w = ws.begin; w < ws.end; ++w) {
          const int64_t at = (row + w) * inner.value() + channel;
          const Run gradient = dy[at];
          if (rule.takes_max) {
            const Run largest = y[at];
            for (int i = 0; i < kCount; ++i) {
              if (Won(own.items[i], largest.items[i]))
                sums[i] += gradient.items[i];
            }
            continue;
          }
          const int64_t count = depth.InputsOf(d).size() *
                                height.InputsOf(h).size() *
                                width.InputsOf(w).size();
          for (int i = 0; i < kCount; ++i) {
            sums[i] += rule.Finish(static_cast<V>(gradient.items[i]), count);
          }
        }
      }
    }
    Run result;
    for (int i = 0; i < kCount; ++i) {
      result.items[i] = static_cast<T>(static_cast<V>(sums[i]));
    }
    dx[index] = result;
  }

  // A NaN wins every window that holds it.
  PF_HOST_DEVICE static bool Won(V value, V maximum) {
    return value == maximum || std::isnan(value);
  }

  PoolAxes axes;
  PoolRule rule;
  const Run* x;
  const Run* y;
  const Run* dy;
  Run* dx;
};

// From X to Y; or, given `y` and `dy`, to dX.
struct PoolJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      const int64_t inner = shape.axes.inner.value();
      if (dy != nullptr) {
        return HasWholePacks<T>(inner, {x, y, dy, output})
                   ? RunBackward<T, Pack<T>::kSize>(backend)
                   : RunBackward<T, 1>(backend);
      }
      if (shape.is_irregular) {
        return backend.ForEach(
            shape.y_count,
            IrregularPoolBody<T>{shape.axes, rule, static_cast<const T*>(x),
                                 static_cast<T*>(output)});
      }
      return HasWholePacks<T>(inner, {x, output})
                 ? RunForward<T, Pack<T>::kSize>(backend)
                 : RunForward<T, 1>(backend);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status RunForward(const Backend& backend) const {
    const auto* in = static_cast<const Adjacent<T, kCount>*>(x);
    auto* out = static_cast<Adjacent<T, kCount>*>(output);
    PoolAxes axes = shape.axes;
    axes.inner = WideDivisor(axes.inner.value() / kCount);
    const TeamWork work = {shape.y_count / kCount,
                           axes.depth.MostInputs() * axes.height.MostInputs() *
                               axes.width.MostInputs(),
                           axes.inner.value() == 1};
    const int threads = shape.whole_image ? backend.TeamSize(work) : 1;
    const bool is_long = !rule.takes_max && IsLongSum<T>(work.terms, threads);
    return DispatchSum<T>(is_long, [&]<typename Sum>(Sum) {
      if (!shape.whole_image) {
        return backend.ForEach(work.results,
                               PoolBody<T, kCount, Sum>{axes, rule, in, out});
      }
      return backend.ForEachByTeam(
          work, WholeImagePoolBody<T, kCount, Sum>{axes.inner, work.terms, rule,
                                                   in, out});
    });
  }

  template <typename T, int kCount, typename Backend>
  Status RunBackward(const Backend& backend) const {
    using Run = Adjacent<T, kCount>;
    PoolAxes axes = shape.axes;
    axes.inner = WideDivisor(axes.inner.value() / kCount);
    const int64_t windows = axes.depth.MostOutputs() *
                            axes.height.MostOutputs() *
                            axes.width.MostOutputs();
    return DispatchSum<T>(IsLongSum<T>(windows), [&]<typename Sum>(Sum) {
      return backend.ForEach(
          shape.x_count / kCount,
          PoolGradientBody<T, kCount, Sum>{
              axes, rule, static_cast<const Run*>(x),
              static_cast<const Run*>(y), static_cast<const Run*>(dy),
              static_cast<Run*>(output)});
    });
  }

  DataType type;
  PoolGeometry shape;
  PoolRule rule;
  const void* x;
  const void* y;
  const void* dy;
  void* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_POOL_JOBS_H_
