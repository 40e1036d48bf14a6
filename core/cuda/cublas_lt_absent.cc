// Stands in for cublas_lt.cc in a build without the CUDA toolkit.
#include "core/cuda/cublas_lt.h"
#include "core/cuda/runtime.h"

namespace portafilter {

StatusOr<MatmulPlan> MatmulPlan::Create(const MatmulProblem& /*problem*/,
                                        const MatmulOptions& /*options*/) {
  return QueryCuda().status();
}

Status MatmulPlan::Run(const MatmulOperands& /*operands*/, void* /*scratch*/,
                       Stream /*stream*/, int /*algorithm*/) const {
  return QueryCuda().status();
}

}  // namespace portafilter
