#include "operators/conv/cpu_conv.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "Eigen/Core"
#include "operators/common/long_product.h"

namespace portafilter {
namespace {

// Small enough for the L2 cache, unless the filters are very large.
constexpr int64_t kTileElements = int64_t{1} << 17;
constexpr int64_t kMinTilePositions = 16;

// For each tap, the position in X that each of a run of Y's positions reads,
// or -1 where that is padding.
std::vector<int64_t> SourcePositions(const ConvGeometry& geometry,
                                     int64_t first, int64_t count) {
  const auto& [d, h, w] = geometry.axes;
  const auto inside = [](const ConvAxis& axis, int64_t source) {
    return source >= 0 && source < axis.in;
  };
  std::vector<int64_t> sources(geometry.taps() * count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = (first + i) / w.out;
    const int64_t column = (first + i) % w.out;
    int64_t tap = 0;
    for (int64_t td = 0; td < d.kernel; ++td) {
      const int64_t z = d.source(row / h.out, td);
      for (int64_t th = 0; th < h.kernel; ++th) {
        const int64_t y = h.source(row % h.out, th);
        for (int64_t tw = 0; tw < w.kernel; ++tw, ++tap) {
          const int64_t x = w.source(column, tw);
          const bool real = inside(d, z) && inside(h, y) && inside(w, x);
          sources[tap * count + i] = real ? (z * h.in + y) * w.in + x : -1;
        }
      }
    }
  }
  return sources;
}

// The three passes on one sample of Real. Each adds to its result, which is
// float64 where many tiles or taps add to one element. They work a tile at a
// time: a run of Y's positions in one group. Under NHWC a tile's matrices are
// transposed, so that copies run along memory in either order.
template <typename Real>
class Passes {
 public:
  explicit Passes(const ConvProblem& problem)
      : geometry_(problem.geometry),
        transposed_(problem.order == Order::kNhwc),
        x_(problem.layout(Side::kX)),
        y_(problem.layout(Side::kY)),
        w_(problem.filter_layout()) {}

  void Fprop(const Real* x, const Real* w, Real* y) {
    ForEachTile([&] {
      GatherColumns(x);
      if (transposed_) {
        product_.Assign(columns_, Filters(w).transpose(), features_);
      } else {
        product_.Assign(Filters(w), columns_, features_);
      }
      ForEachFeature([&](Real& value, int64_t index) { y[index] += value; });
    });
  }

  void Dgrad(const Real* y, const Real* w, double* x) {
    ForEachTile([&] {
      GatherFeatures(y);
      if (transposed_) {
        product_.Assign(features_, Filters(w), columns_);
      } else {
        product_.Assign(Filters(w).transpose(), features_, columns_);
      }
      ForEachColumnEntry([&](Real& value, int64_t index) {
        if (index >= 0) x[index] += value;
      });
    });
  }

  void Wgrad(const Real* x, const Real* y, double* w) {
    ForEachTile([&] {
      GatherColumns(x);
      GatherFeatures(y);
      if (transposed_) {
        product_.Add(features_.transpose(), columns_, Filters(w));
      } else {
        product_.Add(features_, columns_.transpose(), Filters(w));
      }
    });
  }

 private:
  int64_t filter_size() const { return w_.channels * w_.positions; }

  // The group's filters, one to a row.
  template <typename Element>
  auto Filters(Element* w) const {
    using Matrix = RowMajorMatrix<std::remove_const_t<Element>>;
    using Viewed =
        std::conditional_t<std::is_const_v<Element>, const Matrix, Matrix>;
    const int64_t rows = geometry_.group_filters();
    return Eigen::Map<Viewed>(w + group_ * rows * filter_size(), rows,
                              filter_size());
  }

  template <typename Body>
  void ForEachTile(const Body& body) {
    if (geometry_.empty()) return;
    const int64_t rows = std::max(filter_size(), geometry_.group_filters());
    const int64_t step = std::max(kTileElements / rows, kMinTilePositions);
    for (first_ = 0; first_ < y_.positions; first_ += step) {
      const int64_t count = std::min(step, y_.positions - first_);
      sources_ = SourcePositions(geometry_, first_, count);
      if (transposed_) {
        columns_.resize(count, filter_size());
        features_.resize(count, geometry_.group_filters());
      } else {
        columns_.resize(filter_size(), count);
        features_.resize(geometry_.group_filters(), count);
      }
      for (group_ = 0; group_ < geometry_.groups; ++group_) body();
    }
  }

  // Calls body(entry, its index in X or -1).
  template <typename Body>
  void ForEachColumnEntry(const Body& body) {
    if (transposed_) return ForEachTransposedColumnEntry(body);
    const int64_t count = columns_.cols();
    for (int64_t c = 0; c < w_.channels; ++c) {
      const int64_t plane = x_.Index(0, group_ * w_.channels + c, 0);
      for (int64_t tap = 0; tap < w_.positions; ++tap) {
        Real* row = &columns_(w_.Index(0, c, tap), 0);
        const int64_t* sources = &sources_[tap * count];
        for (int64_t i = 0; i < count; ++i) {
          body(row[i], sources[i] < 0 ? -1 : plane + sources[i]);
        }
      }
    }
  }

  template <typename Body>
  void ForEachTransposedColumnEntry(const Body& body) {
    const int64_t count = columns_.rows();
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t tap = 0; tap < w_.positions; ++tap) {
        Real* run = &columns_(i, tap * w_.channels);
        const int64_t source = sources_[tap * count + i];
        const int64_t start = x_.Index(0, group_ * w_.channels, source);
        for (int64_t c = 0; c < w_.channels; ++c) {
          body(run[c], source < 0 ? -1 : start + c);
        }
      }
    }
  }

  // Calls body(entry, its index in Y).
  template <typename Body>
  void ForEachFeature(const Body& body) {
    const int64_t filter = group_ * geometry_.group_filters();
    for (int64_t row = 0; row < features_.rows(); ++row) {
      const int64_t start = transposed_ ? y_.Index(0, filter, first_ + row)
                                        : y_.Index(0, filter + row, first_);
      for (int64_t i = 0; i < features_.cols(); ++i) {
        body(features_(row, i), start + i);
      }
    }
  }

  void GatherColumns(const Real* x) {
    ForEachColumnEntry(
        [&](Real& value, int64_t index) { value = index < 0 ? 0 : x[index]; });
  }

  void GatherFeatures(const Real* y) {
    ForEachFeature([&](Real& value, int64_t index) { value = y[index]; });
  }

  ConvGeometry geometry_;
  bool transposed_;
  Layout x_;
  Layout y_;
  Layout w_;

  int64_t group_ = 0;
  int64_t first_ = 0;
  std::vector<int64_t> sources_;
  RowMajorMatrix<Real> columns_;   // A row for each element of a filter.
  RowMajorMatrix<Real> features_;  // A row for each filter of the group.
  LongProduct<Real> product_;
};

// A tensor of T read as Accumulator<T>: a copy only for 16-bit types.
template <typename T>
class Widened {
 public:
  Widened(const void* data, int64_t size) {
    if constexpr (std::is_same_v<T, Accumulator<T>>) {
      data_ = static_cast<const T*>(data);
    } else {
      const T* narrow = static_cast<const T*>(data);
      copy_.assign(narrow, narrow + size);
      data_ = copy_.data();
    }
  }

  const Accumulator<T>* data() const { return data_; }

 private:
  std::vector<Accumulator<T>> copy_;
  const Accumulator<T>* data_;
};

// Adds the bias and residual to one sample's sums, activates and stores them.
template <typename T>
void FinishSample(const ConvProblem& problem, const ConvBuffers& buffers,
                  int64_t sample, std::vector<Accumulator<T>>& sums) {
  const Layout layout = problem.layout(problem.writes);
  const int64_t start = layout.Index(sample, 0, 0);
  const T* bias = static_cast<const T*>(buffers.bias);
  const T* residual = static_cast<const T*>(buffers.residual);
  const bool planar = layout.order == Order::kNchw;
  const int64_t rows = planar ? layout.channels : layout.positions;
  const int64_t columns = planar ? layout.positions : layout.channels;
  for (int64_t row = 0; problem.has_epilogue() && row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t i = row * columns + column;
      if (problem.bias) sums[i] += bias[planar ? row : column];
      if (problem.residual) sums[i] += residual[start + i];
      sums[i] = Activate(problem.activation, sums[i]);
    }
  }
  if (!IsPointwise(problem.activation)) {
    for (int64_t position = 0; position < layout.positions; ++position) {
      NormalizeChannels(problem.activation, &sums[layout.Index(0, 0, position)],
                        layout.channels, layout.channel_stride());
    }
  }
  std::transform(sums.begin(), sums.end(), static_cast<T*>(buffers.out) + start,
                 [](Accumulator<T> sum) { return T(sum); });
}

// A sample at a time bounds the memory that 16-bit types need.
template <typename T>
Widened<T> SampleOf(const ConvProblem& problem, const ConvBuffers& buffers,
                    Side side, int64_t sample) {
  const int64_t size = problem.size(side) / problem.geometry.batch;
  return {static_cast<const T*>(buffers.side(side)) + sample * size, size};
}

template <typename T>
void DataPass(const ConvProblem& problem, const ConvBuffers& buffers) {
  if (problem.size(problem.writes) == 0) return;
  Passes<Accumulator<T>> passes(problem);
  const Widened<T> w(buffers.w, problem.geometry.w_size());
  const int64_t size = problem.size(problem.writes) / problem.geometry.batch;
  std::vector<Accumulator<T>> sums;
  std::vector<double> sums_of_taps;
  for (int64_t sample = 0; sample < problem.geometry.batch; ++sample) {
    if (problem.fprop()) {
      sums.assign(size, 0);
      passes.Fprop(SampleOf<T>(problem, buffers, Side::kX, sample).data(),
                   w.data(), sums.data());
    } else {
      sums_of_taps.assign(size, 0);
      passes.Dgrad(SampleOf<T>(problem, buffers, Side::kY, sample).data(),
                   w.data(), sums_of_taps.data());
      sums.assign(sums_of_taps.begin(), sums_of_taps.end());
    }
    FinishSample<T>(problem, buffers, sample, sums);
  }
}

template <typename T>
void Blend(const ConvProblem& problem, const std::vector<double>& sums,
           void* to) {
  T* gradient = static_cast<T*>(to);
  for (size_t i = 0; i < sums.size(); ++i) {
    double value = problem.scale * sums[i];
    if (problem.accumulate) value += gradient[i];
    gradient[i] = T(static_cast<Accumulator<T>>(value));
  }
}

template <typename T>
void FilterGradient(const ConvProblem& problem, const ConvBuffers& buffers) {
  Passes<Accumulator<T>> passes(problem);
  std::vector<double> sums(problem.geometry.w_size());
  for (int64_t sample = 0; sample < problem.geometry.batch; ++sample) {
    passes.Wgrad(SampleOf<T>(problem, buffers, Side::kX, sample).data(),
                 SampleOf<T>(problem, buffers, Side::kY, sample).data(),
                 sums.data());
  }
  Blend<T>(problem, sums, buffers.dw);
}

template <typename T>
void BiasGradient(const ConvProblem& problem, const ConvBuffers& buffers) {
  const Layout layout = problem.layout(problem.sums);
  const T* values = static_cast<const T*>(buffers.side(problem.sums));
  // One running float32 sum would stall at 2^24 times a term.
  std::vector<double> sums(layout.channels);
  for (int64_t sample = 0; sample < problem.geometry.batch; ++sample) {
    for (int64_t c = 0; c < layout.channels; ++c) {
      for (int64_t position = 0; position < layout.positions; ++position) {
        sums[c] += values[layout.Index(sample, c, position)];
      }
    }
  }
  Blend<T>(problem, sums, buffers.db);
}

}  // namespace

Status ConvolveOnCpu(const ConvProblem& problem, const ConvBuffers& buffers) {
  if (!problem.is_plain()) return Unsupported("the CPU takes plain problems");
  return CatchExceptions([&] {
    DispatchFloat(problem.type, [&]<typename T>(T) {
      if (problem.has_data_pass()) DataPass<T>(problem, buffers);
      if (problem.wgrad) FilterGradient<T>(problem, buffers);
      if (problem.has_bias_gradient()) BiasGradient<T>(problem, buffers);
    });
    return OkStatus();
  });
}

}  // namespace portafilter
