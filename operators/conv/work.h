// What a plan has to do, counted from the problem alone. rates.h turns that
// into microseconds.
#ifndef PORTAFILTER_OPERATORS_CONV_WORK_H_
#define PORTAFILTER_OPERATORS_CONV_WORK_H_

#include <cstdint>
#include <string>

#include "operators/conv/problem.h"

namespace portafilter {

struct Work {
  std::string kernel;  // A row of the table of rates.
  double bytes = 0;    // Read and written in the GPU's memory.
  // Multiply-adds on tensor cores, padding included, times their operands'
  // bytes. Float32 runs at half the rate of the 16-bit types.
  double product_bytes = 0;
  // Other arithmetic, in clocks of one multiprocessor.
  double clocks = 0;
  // The length of one thread's longest loop, which bounds a small problem.
  double depth = 0;
  double launches = 1;
};

// One group's convolution pass as an implicit GEMM. A data pass has its
// positions along M, and dW has them along K.
struct GemmSizes {
  int64_t m, n, k;
};
GemmSizes GemmOf(const ConvProblem& problem);

// Of the direct convolution, over all its passes.
double MultiplyAdds(const ConvProblem& problem);

// On the float32 units, of which a multiprocessor has 128.
inline double ScalarClocks(const ConvProblem& problem) {
  return MultiplyAdds(problem) / 128;
}

double BytesOf(const ConvProblem& problem, int64_t values);

// To move each tensor once, or of X those positions that a window meets.
double LeastBytes(const ConvProblem& problem);

// "_data", "_dw" or "_backward", for the name of a row.
const char* PassSuffix(const ConvProblem& problem);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_WORK_H_
