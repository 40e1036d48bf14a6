// Resizes up to three neighbouring axes, each by a table of taps.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_JOB_H_
#define PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_JOB_H_

#include <cstdint>

#include "core/data_type.h"
#include "operators/common/adjacent.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

template <typename V>
struct alignas(2 * sizeof(V)) InterpolationTap {
  int32_t source;  // Negative where the output lies outside the input.
  V weight;
};

struct InterpolatedAxis {
  int64_t in = 1;
  WideDivisor out;
  int64_t taps = 1;   // Of each output.
  int64_t first = 0;  // Of its taps, in the table.
};

// Views X as [outer, three axes, inner].
struct InterpolationGeometry {
  InterpolatedAxis axes[3];
  WideDivisor inner;
  float outside_value;
};

// `inner` counts in runs of kCount elements.
template <typename T, int kCount>
struct InterpolationBody {
  using V = Accumulator<T>;
  using Tap = InterpolationTap<V>;

  PF_HOST_DEVICE const Tap* PeelTaps(int axis, int64_t& index) const {
    const InterpolatedAxis& along = geometry.axes[axis];
    return table + along.first + along.out.Peel(index) * along.taps;
  }

  PF_HOST_DEVICE void operator()(int64_t index) const {
    const InterpolatedAxis* axes = geometry.axes;
    int64_t outer = index;
    const int64_t within = geometry.inner.Peel(outer);
    const Tap* columns = PeelTaps(2, outer);
    const Tap* rows = PeelTaps(1, outer);
    const Tap* frames = PeelTaps(0, outer);
    const bool is_outside =
        (frames->source | rows->source | columns->source) < 0;
    V sums[kCount];
    // A negative zero leaves any term as it is.
    for (int i = 0; i < kCount; ++i) {
      sums[i] = is_outside ? geometry.outside_value : -0.0F;
    }
    for (int64_t d = 0; d < axes[0].taps && !is_outside; ++d) {
      for (int64_t h = 0; h < axes[1].taps; ++h) {
        const int64_t line =
            (outer * axes[0].in + frames[d].source) * axes[1].in +
            rows[h].source;
        for (int64_t w = 0; w < axes[2].taps; ++w) {
          const V weight =
              frames[d].weight * rows[h].weight * columns[w].weight;
          // An infinity must not spread through a tap that does not count.
          if (weight == 0) continue;
          const Adjacent<T, kCount> read =
              x[(line * axes[2].in + columns[w].source) *
                    geometry.inner.value() +
                within];
          for (int i = 0; i < kCount; ++i) sums[i] += weight * read.items[i];
        }
      }
    }
    Adjacent<T, kCount> result;
    for (int i = 0; i < kCount; ++i) result.items[i] = static_cast<T>(sums[i]);
    y[index] = result;
  }

  InterpolationGeometry geometry;
  const Tap* table;
  const Adjacent<T, kCount>* x;
  Adjacent<T, kCount>* y;
};

struct InterpolationJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return HasWholePacks<T>(geometry.inner.value(), {x, y})
                 ? RunInRuns<T, Pack<T>::kSize>(backend)
                 : RunInRuns<T, 1>(backend);
    });
  }

  template <typename T, int kCount, typename Backend>
  Status RunInRuns(const Backend& backend) const {
    using Body = InterpolationBody<T, kCount>;
    Body body = {geometry, static_cast<const Body::Tap*>(table),
                 static_cast<const Adjacent<T, kCount>*>(x),
                 static_cast<Adjacent<T, kCount>*>(y)};
    body.geometry.inner = WideDivisor(geometry.inner.value() / kCount);
    return backend.ForEach(count / kCount, body);
  }

  DataType type;
  InterpolationGeometry geometry;
  int64_t count;  // Of Y.
  const void* table;
  const void* x;
  void* y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_INTERPOLATION_JOB_H_
