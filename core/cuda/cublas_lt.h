// Matrix products on cuBLASLt. A build without CUDA has this header too:
// there, planning fails with a message that says so.
#ifndef PORTAFILTER_CORE_CUDA_CUBLAS_LT_H_
#define PORTAFILTER_CORE_CUDA_CUBLAS_LT_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <vector>

#include "core/data_type.h"
#include "core/device.h"
#include "core/status.h"

namespace portafilter {

// How one row-major matrix lies in memory. Distances count elements.
struct MatrixLayout {
  // Whether memory holds the matrix's transpose.
  bool transposed = false;
  // From one stored row to the next; 0 means no gaps.
  int64_t leading = 0;
  // From one matrix of a batch to the next; 0 lets all share one input.
  int64_t batch_stride = 0;
};

// C = alpha * A B + beta * C + bias, where A is m x k, B is k x n, and the bias
// has n values. Sums are in float32, or in float64 for that type.
struct MatmulProblem {
  DataType type = DataType::kFloat32;  // A float type, for all operands.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;  // Never transposed: swap the factors instead.
  bool has_bias = false;
};

struct MatmulOptions {
  // Lets float32 factors be rounded to TF32.
  bool allow_tf32 = false;
  // A power of two that divides the address of every operand.
  int alignment = 256;
  size_t workspace_limit = 0;
};

struct MatmulOperands {
  // The largest MatmulOptions::alignment that these allow.
  int alignment() const {
    uintptr_t bits = 256;
    for (const void* operand : {a, b, static_cast<const void*>(c), bias}) {
      bits |= reinterpret_cast<uintptr_t>(operand);
    }
    return static_cast<int>(bits & -bits);
  }

  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  const void* bias = nullptr;
  double alpha = 1;
  double beta = 0;
};

// One problem and the algorithms for it, on the device that was current when it
// was made. One thread at a time may use it or its copies. An algorithm gives
// the same bits on every run.
class MatmulPlan {
 public:
  static constexpr int kMaxAlgorithms = 8;

  // Unsupported if there is no algorithm, or a size is zero.
  static StatusOr<MatmulPlan> Create(const MatmulProblem& problem,
                                     const MatmulOptions& options);

  // At least one, in the order of cuBLASLt's heuristic: 0 is its best guess.
  int num_algorithms() const { return static_cast<int>(workspaces_.size()); }
  size_t workspace_bytes(int algorithm = 0) const {
    return workspaces_[algorithm];
  }

  // Queues the product. `scratch` has workspace_bytes(algorithm) bytes and is
  // aligned to 256.
  Status Run(const MatmulOperands& operands, void* scratch, Stream stream,
             int algorithm = 0) const;

 private:
  struct Descriptors;

  MatmulPlan() = default;

  std::shared_ptr<const Descriptors> descriptors_;
  std::vector<size_t> workspaces_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_CUBLAS_LT_H_
