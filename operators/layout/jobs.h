// Moves elements to other places.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_JOBS_H_
#define PORTAFILTER_OPERATORS_LAYOUT_JOBS_H_

#include <cstddef>
#include <cstdint>

#include "core/data_type.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/long_sum.h"

namespace portafilter {

template <int kBytes>
struct GatherBody {
  struct alignas(kBytes) Unit {
    std::byte bytes[kBytes];
  };

  PF_HOST_DEVICE void operator()(int64_t i) const {
    static_cast<Unit*>(to)[i] = static_cast<const Unit*>(from)[index.Offset(i)];
  }

  StridedIndex index;
  const void* from;
  void* to;
};

// to[i] = from[index.Offset(i)], in units of a power of two of bytes.
struct GatherJob {
  static constexpr int kWidestUnit = 16;

  template <typename Backend, int kBytes = kWidestUnit>
  Status Run(const Backend& backend) const {
    if constexpr (kBytes > 1) {
      if (unit < kBytes) return Run<Backend, kBytes / 2>(backend);
    }
    return backend.ForEach(index.count(), GatherBody<kBytes>{index, from, to});
  }

  int64_t unit;
  StridedIndex index;
  const void* from;
  void* to;
};

struct ResizedAxis {
  // The input that output `at` reads. Caffe2 divides in float too.
  PF_HOST_DEVICE int64_t Source(int64_t at) const {
    const auto source = static_cast<int64_t>(static_cast<float>(at) / scale);
    return source < in.value() ? source : in.value() - 1;
  }

  // The first output that reads input `at` or a later one, or else the end.
  // Asking Source keeps the two consistent, however it rounds.
  PF_HOST_DEVICE int64_t FirstReader(int64_t at) const {
    auto reader = static_cast<int64_t>(static_cast<float>(at) * scale);
    if (reader > out.value()) reader = out.value();
    while (reader > 0 && Source(reader - 1) >= at) --reader;
    while (reader < out.value() && Source(reader) < at) ++reader;
    return reader;
  }

  // The outputs that read each input, rounded up.
  int64_t MeanReaders() const { return CeilDiv(out.value(), in.value()); }

  float scale;
  WideDivisor in;
  WideDivisor out;
};

// Either order, viewed as [images, rows, columns, depth].
struct ResizeGeometry {
  ResizedAxis rows;
  ResizedAxis columns;
  WideDivisor depth;
};

template <typename T>
struct ResizeBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto& [rows, columns, depth] = geometry;
    int64_t image = index;
    const int64_t channel = depth.Peel(image);
    const int64_t column = columns.Source(columns.out.Peel(image));
    const int64_t row = rows.Source(rows.out.Peel(image));
    const int64_t line = image * rows.in.value() + row;
    y[index] =
        x[(line * columns.in.value() + column) * depth.value() + channel];
  }

  ResizeGeometry geometry;
  const T* x;
  T* y;
};

// Gathers each input's readers, so it needs no atomics and repeats exactly.
template <typename T, typename Sum>
struct ResizeGradientBody {
  PF_HOST_DEVICE void operator()(int64_t index) const {
    const auto& [rows, columns, depth] = geometry;
    int64_t image = index;
    const int64_t channel = depth.Peel(image);
    const int64_t column = columns.in.Peel(image);
    const int64_t row = rows.in.Peel(image);
    const int64_t left = columns.FirstReader(column);
    const int64_t right = columns.FirstReader(column + 1);
    const int64_t bottom = rows.FirstReader(row + 1);
    Sum sum = 0;
    for (int64_t r = rows.FirstReader(row); r < bottom; ++r) {
      const int64_t line = (image * rows.out.value() + r) * columns.out.value();
      for (int64_t c = left; c < right; ++c) {
        sum += dy[(line + c) * depth.value() + channel];
      }
    }
    dx[index] = static_cast<T>(static_cast<Accumulator<T>>(sum));
  }

  ResizeGeometry geometry;
  const T* dy;
  T* dx;
};

// From X to Y, or `backward` from dY to dX. Neither is empty.
struct ResizeJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      const auto* in = static_cast<const T*>(input);
      auto* out = static_cast<T*>(output);
      if (!backward) {
        return backend.ForEach(count, ResizeBody<T>{geometry, in, out});
      }
      const int64_t readers =
          geometry.rows.MeanReaders() * geometry.columns.MeanReaders();
      return DispatchSum<T>(IsLongSum<T>(readers), [&]<typename Sum>(Sum) {
        return backend.ForEach(count,
                               ResizeGradientBody<T, Sum>{geometry, in, out});
      });
    });
  }

  bool backward;
  DataType type;
  ResizeGeometry geometry;
  int64_t count;  // Of the output.
  const void* input;
  void* output;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_JOBS_H_
