// The GPU's side of DenseProduct.
#ifndef PORTAFILTER_OPERATORS_FC_GPU_PRODUCT_H_
#define PORTAFILTER_OPERATORS_FC_GPU_PRODUCT_H_

#include <functional>

#include "core/cuda/cublas_lt.h"
#include "core/device.h"
#include "core/status.h"

namespace portafilter {

using GpuProduct = std::function<Status(const Context&, const MatmulOperands&)>;

// At most one factor is transposed, and only with B's may there be a bias.
GpuProduct MakeGpuProduct(const MatmulProblem& product, bool allow_tf32);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FC_GPU_PRODUCT_H_
