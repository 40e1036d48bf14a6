#include "operators/fc/product.h"

#include "operators/common/arrays.h"
#include "operators/fc/cpu_product.h"

namespace portafilter {

// Sets each row of C to the bias, or to zero.
Status DenseProduct::StartFromBias(const Context& context,
                                   const MatmulOperands& operands) const {
  const auto width = static_cast<int64_t>(problem_.n * SizeOf(problem_.type));
  if (problem_.has_bias) {
    return CopyRows(context, operands.c, width, operands.bias, 0, problem_.m,
                    width);
  }
  return RuntimeOf(context.device)
      .FillBytes(operands.c, 0, problem_.batch * problem_.m * width,
                 context.stream);
}

Status DenseProduct::Run(const Context& context, const Tensor& a,
                         const Tensor& b, const Tensor* bias, Tensor& c) {
  if (c.size() == 0) return OkStatus();
  const MatmulOperands operands = {a.data(), b.data(), c.mutable_data(),
                                   bias == nullptr ? nullptr : bias->data()};
  if (problem_.k == 0) return StartFromBias(context, operands);
  if (context.device.is_cpu()) {
    MultiplyOnCpu(problem_, operands);
    return OkStatus();
  }
#ifdef PORTAFILTER_HAVE_CUDA
  if (!on_gpu_) on_gpu_ = MakeGpuProduct(problem_, allow_tf32_);
  return on_gpu_(context, operands);
#else
  return Unsupported("this build has no CUDA");
#endif
}

}  // namespace portafilter
