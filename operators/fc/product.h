// A product of dense matrices on either device.
#ifndef PORTAFILTER_OPERATORS_FC_PRODUCT_H_
#define PORTAFILTER_OPERATORS_FC_PRODUCT_H_

#include "core/cuda/cublas_lt.h"
#include "core/device.h"
#include "core/status.h"
#include "core/tensor.h"
#include "operators/fc/gpu_product.h"

namespace portafilter {

// C = A B + bias, for matrices without gaps. Any size may be zero. With a
// batch, each operand has all its matrices, and there is no bias. One thread at
// a time may use it.
class DenseProduct {
 public:
  DenseProduct() = default;
  DenseProduct(const MatmulProblem& problem, bool allow_tf32)
      : problem_(problem), allow_tf32_(allow_tf32) {}

  // `bias` is null unless the problem has one.
  Status Run(const Context& context, const Tensor& a, const Tensor& b,
             const Tensor* bias, Tensor& c);

 private:
  Status StartFromBias(const Context& context,
                       const MatmulOperands& operands) const;

  MatmulProblem problem_;
  bool allow_tf32_ = false;
  GpuProduct on_gpu_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FC_PRODUCT_H_
