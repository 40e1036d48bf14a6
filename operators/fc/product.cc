#include "operators/fc/product.h"

#include <utility>

#include "operators/common/arrays.h"
#include "operators/fc/cpu_product.h"

namespace portafilter {

Status DenseProduct::Plan(int alignment) {
  constexpr size_t kWorkspaceLimit = size_t{32} << 20;
  const MatmulOptions options = {allow_tf32_, alignment, kWorkspaceLimit};
  MatmulProblem problem = problem_;
  StatusOr<MatmulPlan> plan = MatmulPlan::Create(problem, options);
  // cuBLASLt does not promise the bias epilogue for every type and shape.
  if (problem.has_bias && plan.status().code() == StatusCode::kUnsupported) {
    problem.has_bias = false;
    plan = MatmulPlan::Create(problem, options);
  }
  PF_ASSIGN_OR_RETURN(plan_, std::move(plan));
  planned_alignment_ = alignment;
  plan_adds_bias_ = problem.has_bias;
  return OkStatus();
}

// Sets each row of C to the bias, or to zero.
Status DenseProduct::StartFromBias(const Context& context,
                                   const MatmulOperands& operands) const {
  const auto width = static_cast<int64_t>(problem_.n * SizeOf(problem_.type));
  if (problem_.has_bias) {
    return CopyRows(context, operands.c, width, operands.bias, 0, problem_.m,
                    width);
  }
  return RuntimeOf(context.device)
      .FillBytes(operands.c, 0, problem_.m * width, context.stream);
}

Status DenseProduct::Run(const Context& context, const Tensor& a,
                         const Tensor& b, const Tensor* bias, Tensor& scratch,
                         Tensor& c) {
  if (c.size() == 0) return OkStatus();
  MatmulOperands operands = {a.data(), b.data(), c.mutable_data(),
                             bias == nullptr ? nullptr : bias->data()};
  if (problem_.k == 0) return StartFromBias(context, operands);
  if (context.device.is_cpu()) {
    MultiplyOnCpu(problem_, operands);
    return OkStatus();
  }
  if (!plan_ || operands.alignment() < planned_alignment_) {
    PF_RETURN_IF_ERROR(Plan(operands.alignment()));
  }
  if (problem_.has_bias && !plan_adds_bias_) {
    PF_RETURN_IF_ERROR(StartFromBias(context, operands));
    operands.beta = 1;
  }
  PF_RETURN_IF_ERROR(scratch.Resize(
      DataType::kUint8, {static_cast<int64_t>(plan_->workspace_bytes())},
      context.device));
  return plan_->Run(operands, scratch.mutable_data(), context.stream);
}

}  // namespace portafilter
