#include "operators/fc/cpu_product.h"

#include <algorithm>
#include <cstdint>

#include "operators/common/long_product.h"

namespace portafilter {
namespace {

// Tiles bound the memory that widening takes, and give Eigen one layout.
constexpr int64_t kTileSize = 256;

template <typename V>
using Tile = RowMajorMatrix<V>;

template <typename T>
struct Factor {
  // The tile that starts at that row and column, widened.
  void Load(int64_t row, int64_t column, Tile<Accumulator<T>>& tile) const {
    tile.resize(std::min(kTileSize, rows - row),
                std::min(kTileSize, columns - column));
    const int64_t row_step = transposed ? 1 : columns;
    const int64_t column_step = transposed ? rows : 1;
    for (int64_t i = 0; i < tile.rows(); ++i) {
      for (int64_t j = 0; j < tile.cols(); ++j) {
        tile(i, j) = data[(row + i) * row_step + (column + j) * column_step];
      }
    }
  }

  const T* data;
  int64_t rows;
  int64_t columns;
  bool transposed;
};

template <typename T>
void Multiply(const MatmulProblem& problem, const MatmulOperands& operands) {
  using V = Accumulator<T>;
  // Both have k columns, as FC's X and W do, so this is the transpose of B.
  const Factor<T> a = {static_cast<const T*>(operands.a), problem.m, problem.k,
                       problem.a.transposed};
  const Factor<T> b = {static_cast<const T*>(operands.b), problem.n, problem.k,
                       !problem.b.transposed};
  const auto* bias = static_cast<const T*>(operands.bias);
  auto* c = static_cast<T*>(operands.c);
  Tile<V> a_tile;
  Tile<V> b_tile;
  Tile<double> sums;
  LongProduct<V> product;
  for (int64_t row = 0; row < problem.m; row += kTileSize) {
    for (int64_t column = 0; column < problem.n; column += kTileSize) {
      sums.setZero(std::min(kTileSize, problem.m - row),
                   std::min(kTileSize, problem.n - column));
      for (int64_t k = 0; k < problem.k; k += kTileSize) {
        a.Load(row, k, a_tile);
        b.Load(column, k, b_tile);
        product.Add(a_tile, b_tile.transpose(), sums);
      }
      for (int64_t i = 0; i < sums.rows(); ++i) {
        for (int64_t j = 0; j < sums.cols(); ++j) {
          const V offset =
              problem.has_bias ? static_cast<V>(bias[column + j]) : 0;
          c[(row + i) * problem.n + column + j] =
              static_cast<T>(static_cast<V>(sums(i, j) + offset));
        }
      }
    }
  }
}

}  // namespace

void MultiplyOnCpu(const MatmulProblem& problem,
                   const MatmulOperands& operands) {
  DispatchFloat(problem.type, [&]<typename T>(T) {
    for (int64_t i = 0; i < problem.batch; ++i) {
      Multiply<T>(
          problem,
          {static_cast<const T*>(operands.a) + i * problem.m * problem.k,
           static_cast<const T*>(operands.b) + i * problem.n * problem.k,
           static_cast<T*>(operands.c) + i * problem.m * problem.n,
           operands.bias});
    }
  });
}

}  // namespace portafilter
