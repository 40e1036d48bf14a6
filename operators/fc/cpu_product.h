// The CPU's side of DenseProduct. Only its source includes Eigen.
#ifndef PORTAFILTER_OPERATORS_FC_CPU_PRODUCT_H_
#define PORTAFILTER_OPERATORS_FC_CPU_PRODUCT_H_

#include "core/cuda/cublas_lt.h"

namespace portafilter {

// C = A B + bias, for matrices without gaps or a batch.
void MultiplyOnCpu(const MatmulProblem& problem,
                   const MatmulOperands& operands);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FC_CPU_PRODUCT_H_
