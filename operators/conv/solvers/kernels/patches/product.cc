#include "operators/conv/solvers/kernels/patches/product.h"

#include <bit>
#include <numeric>

namespace portafilter::patches {
namespace {

// Y, with a row for each filter of a group and a column for each position.
Matrix MatrixOfY(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const Layout y = problem.layout(Side::kY);
  return {Side::kY,
          {{g.group_filters(), y.channel_stride()}},
          {{y.positions, y.position_stride()}, {g.batch, y.Index(1, 0, 0)}},
          g.group_filters() * y.channel_stride()};
}

// X likewise, with a row for each value of a window, in W's order.
Matrix MatrixOfX(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const Layout x = problem.layout(Side::kX);
  Dimension::Digit taps[3];
  Dimension::Digit places[3];
  int64_t stride = x.position_stride();
  for (int i = 0; i < 3; ++i) {
    const ConvAxis& axis = g.axes[2 - i];
    taps[i] = {axis.kernel, stride};
    places[i] = {axis.out, axis.stride * stride};
    stride *= axis.in;
  }
  const Dimension::Digit channels = {g.group_channels(), x.channel_stride()};
  return {Side::kX,
          problem.order == Order::kNchw
              ? Dimension{taps[0], taps[1], taps[2], channels}
              : Dimension{channels, taps[0], taps[1], taps[2]},
          {places[0], places[1], places[2], {g.batch, x.Index(1, 0, 0)}},
          g.group_channels() * x.channel_stride()};
}

Matrix MatrixOfW(const ConvGeometry& g) {
  const int64_t window = g.group_channels() * g.taps();
  return {Side::kNone,
          {{g.group_filters(), window}},
          {{window, 1}},
          g.group_filters() * window};
}

// `matrix` with each `count` of its rows, which alternate, joined into one.
Matrix JoinRows(Matrix matrix, int64_t count) {
  const auto& places = matrix.columns.digits;
  matrix.rows.digits[0].stride =
      matrix.rows.digits[0].radix == count ? 0 : count;
  const Dimension first = {{count, 1}, places[0]};
  if (first.count > 1) return {matrix.tensor, {}, {}, 1};
  matrix.columns.digits[0] = first.digits[0];
  return matrix;
}

}  // namespace

Dimension::Dimension(std::initializer_list<Digit> unmerged) {
  for (const Digit& digit : unmerged) {
    if (digit.radix == 1) continue;
    size *= digit.radix;
    if (count > 0 &&
        digit.stride == digits[count - 1].radix * digits[count - 1].stride) {
      digits[count - 1].radix *= digit.radix;
    } else {
      digits[count++] = digit;
    }
  }
}

int Matrix::VectorLength(int most) const {
  int64_t length = std::gcd(std::gcd(most, columns.run()), group_stride);
  for (int i = 0; i < Dimension::kMostDigits; ++i) {
    length = std::gcd(length, rows.digits[i].stride);
    if (i > 0) length = std::gcd(length, columns.digits[i].stride);
  }
  return static_cast<int>(length);
}

Product::Product(const ConvProblem& problem) {
  constexpr int kMostInterleaved = 16;  // The rows of a fragment.
  const ConvGeometry& g = problem.geometry;
  const bool planar = problem.order == Order::kNchw;
  const Matrix x = MatrixOfX(problem);
  const Matrix y = MatrixOfY(problem);
  const Matrix w = MatrixOfW(g);
  const Side biased_side = problem.wgrad ? problem.sums : problem.writes;
  if (problem.wgrad) {
    factors = {y, x};
    out = w;
    biased = biased_side == Side::kX ? 1 : 0;
  } else {
    factors = problem.fprop() ? std::array{w, x.Transposed()}
                              : std::array{w.Transposed(), y.Transposed()};
    out = problem.fprop() ? y : x;
    if (!planar) {
      factors = {factors[1], factors[0]};
      out = out.Transposed();
      biased = 1;
    }
  }

  const auto across = static_cast<uint64_t>(g.width().kernel);
  if (problem.dgrad() && planar && std::has_single_bit(across) &&
      across <= kMostInterleaved) {
    interleaved = static_cast<int>(across);
  }
  out_vector = (interleaved > 1 ? JoinRows(out, interleaved) : out)
                   .VectorLength(kMaxAlignment);

  if (biased_side != Side::kX) {
    bias_index = {{g.group_filters(), 1}};
    bias_group_stride = static_cast<int>(g.group_filters());
    return;
  }
  const Dimension::Digit taps = {g.taps(), problem.wgrad ? g.channels : 0};
  const Dimension::Digit channels = {g.group_channels(), 1};
  bias_index = planar ? Dimension{taps, channels} : Dimension{channels, taps};
  bias_group_stride = static_cast<int>(g.group_channels());
  bias_taps = static_cast<int>(g.taps());
}

}  // namespace portafilter::patches
