// Copies images to and from rows: one row of channels for each position.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROWS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROWS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"
#include "operators/conv/solvers/common/epilogue.h"

namespace portafilter {

// Position i of an axis goes to macropixel (i + shift) / phases. The rows of
// one macropixel lie together, so they read as one position with more channels.
struct FoldedAxis {
  bool is_plain() const {
    return phases == 1 && shift == 0 && macropixels == size;
  }

  int64_t size = 1;
  int64_t macropixels = 1;
  int64_t phases = 1;
  int64_t shift = 0;
};

// An image of a 16- or 32-bit type, and its form as rows. Both have fewer than
// 2^31 positions in all. The rows are aligned to 16 bytes, each of them.
struct RowsOfImage {
  bool folds() const {
    return !(axes[0].is_plain() && axes[1].is_plain() && axes[2].is_plain());
  }
  int64_t positions() const {
    return axes[0].size * axes[1].size * axes[2].size;
  }
  int64_t phases() const {
    return axes[0].phases * axes[1].phases * axes[2].phases;
  }
  int64_t rows() const {
    return batch * axes[0].macropixels * axes[1].macropixels *
           axes[2].macropixels * phases();
  }
  size_t row_bytes() const { return rows() * row_channels * SizeOf(type); }

  DataType type;
  Order order;    // The image's.
  int alignment;  // The image's, the bias's and the residual's.
  int64_t batch;
  int64_t channels;
  int64_t row_channels;  // At least `channels`.
  std::array<FoldedAxis, 3> axes;
  int multiprocessors;
};

// One side of a problem, unfolded, with its channels rounded up to a vector.
RowsOfImage PlainRows(const ConvProblem& problem, Side side,
                      int multiprocessors);

// How many partial sums for each channel ImageToRows leaves.
int64_t SumParts(const RowsOfImage& form);

// Writes all of `rows`, with zeros where the image has nothing. For an NCHW
// image it can also sum each channel: part p of channel c is
// sums[p * channels + c]. Otherwise `sums` is null.
Status ImageToRows(const RowsOfImage& form, const void* image, void* rows,
                   float* sums, Stream stream);

// Likewise for the NCHW image whose sums are the problem's db, which it writes.
// `sums` is a workspace of BiasSumBytes.
Status ImageToRowsAndBiasGradient(const ConvProblem& problem,
                                  const RowsOfImage& form,
                                  const ConvBuffers& buffers, void* rows,
                                  std::byte* sums, Stream stream);

inline size_t BiasSumBytes(const RowsOfImage& form) {
  return SumParts(form) * form.channels * sizeof(float);
}

// Positions that have no row count as zero. The image is the epilogue's output.
Status RowsToImage(const RowsOfImage& form, const void* rows,
                   const Epilogue& epilogue, Stream stream);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROWS_H_
