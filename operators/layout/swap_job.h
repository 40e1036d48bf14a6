// Transposes matrices with reads and writes of 16 bytes: each thread turns a
// tile over in its registers.
#ifndef PORTAFILTER_OPERATORS_LAYOUT_SWAP_JOB_H_
#define PORTAFILTER_OPERATORS_LAYOUT_SWAP_JOB_H_

#include <cstdint>
#include <numeric>

#include "operators/common/elementwise.h"
#include "operators/common/indexing.h"
#include "operators/common/job.h"

namespace portafilter {

// A tile is one pack wide. It is square, or else kRows is all the rows.
template <typename T, int kRows>
struct SwapBody {
  static constexpr int kColumns = Pack<T>::kSize;

  PF_HOST_DEVICE void operator()(int64_t index) const {
    int64_t matrix = index;
    const int64_t in_stack = stack.Peel(matrix);
    const int64_t column = column_tiles.Peel(matrix) * kColumns;
    const int64_t row =
        (stacks.Peel(matrix) * stack.value() + in_stack) * kRows;
    const int64_t start = matrix * rows * columns;
    Pack<T> tile[kRows];
    for (int r = 0; r < kRows; ++r) {
      tile[r] = *reinterpret_cast<const Pack<T>*>(from + start +
                                                  (row + r) * columns + column);
    }
    Pack<T>* out = to + (start + column * rows + row) / kColumns;
    const int64_t pitch = kRows == kColumns ? rows / kColumns : 1;
    for (int p = 0; p < kRows; ++p) {
      Pack<T> pack;
      for (int i = 0; i < kColumns; ++i) {
        const int item = p * kColumns + i;
        pack.items[i] = tile[item % kRows].items[item / kRows];
      }
      out[p * pitch] = pack;
    }
  }

  int64_t rows;
  int64_t columns;
  // Neighbouring threads take tiles above each other, and then the next column
  // of tiles, so that a warp fills whole sectors on both sides.
  WideDivisor stack;
  WideDivisor column_tiles;
  WideDivisor stacks;
  const T* from;
  Pack<T>* to;
};

// From [matrices, rows, columns] to [matrices, columns, rows].
struct SwapJob {
  static constexpr int kColours = 3;

  // It takes whole tiles only: feature maps, and colour images.
  bool Applies() const {
    const uintptr_t addresses =
        reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
    return (element == 2 || element == 4) && addresses % 16 == 0 &&
           columns * element % 16 == 0 &&
           (rows == kColours || rows * element % 16 == 0);
  }

  template <typename Backend>
  Status Run(const Backend& backend) const {
    if (element == 2) {
      return rows == kColours ? RunTiles<uint16_t, kColours>(backend)
                              : RunTiles<uint16_t, 8>(backend);
    }
    return rows == kColours ? RunTiles<uint32_t, kColours>(backend)
                            : RunTiles<uint32_t, 4>(backend);
  }

  template <typename T, int kRows, typename Backend>
  Status RunTiles(const Backend& backend) const {
    const int64_t row_tiles = rows / kRows;
    const int64_t column_tiles = columns / Pack<T>::kSize;
    const int64_t stack = std::gcd(row_tiles, int64_t{4});
    return backend.ForEach(matrices * row_tiles * column_tiles,
                           SwapBody<T, kRows>{rows, columns, WideDivisor(stack),
                                              WideDivisor(column_tiles),
                                              WideDivisor(row_tiles / stack),
                                              static_cast<const T*>(from),
                                              static_cast<Pack<T>*>(to)});
  }

  int64_t element;  // In bytes.
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  const void* from;
  void* to;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_LAYOUT_SWAP_JOB_H_
