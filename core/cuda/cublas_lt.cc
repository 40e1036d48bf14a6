#include "core/cuda/cublas_lt.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/cuda/cublas_lt_library.h"

// cuBLASLt is column-major, so it sees each of our matrices transposed. It is
// therefore asked for C' = B' A': its first factor is our B.

namespace portafilter {
namespace {

template <typename Handle>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;
using OwnedLayout = Owned<cublasLtMatrixLayout_t>;
using OwnedProduct = Owned<cublasLtMatmulDesc_t>;
using OwnedPreference = Owned<cublasLtMatmulPreference_t>;

cudaDataType_t ToCuda(DataType type) {
  switch (type) {
    case DataType::kFloat64:
      return CUDA_R_64F;
    case DataType::kFloat16:
      return CUDA_R_16F;
    case DataType::kBFloat16:
      return CUDA_R_16BF;
    case DataType::kFloat32:
      return CUDA_R_32F;
    default:
      ThrowUnexpectedType(type);
  }
}

template <typename Value>
Status Set(const OwnedLayout& layout, cublasLtMatrixLayoutAttribute_t name,
           Value value) {
  return PF_CUBLAS_LT(cublasLtMatrixLayoutSetAttribute, layout.get(), name,
                      &value, sizeof(Value));
}

template <typename Value>
Status Set(const OwnedProduct& product, cublasLtMatmulDescAttributes_t name,
           Value value) {
  return PF_CUBLAS_LT(cublasLtMatmulDescSetAttribute, product.get(), name,
                      static_cast<const void*>(&value), sizeof(Value));
}

template <typename Value>
Status Set(const OwnedPreference& preference,
           cublasLtMatmulPreferenceAttributes_t name, Value value) {
  return PF_CUBLAS_LT(cublasLtMatmulPreferenceSetAttribute, preference.get(),
                      name, &value, sizeof(Value));
}

StatusOr<OwnedLayout> DescribeMatrix(const MatmulProblem& problem,
                                     const MatrixLayout& matrix, int64_t rows,
                                     int64_t columns) {
  if (matrix.transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t created = nullptr;
  PF_RETURN_IF_ERROR(PF_CUBLAS_LT(
      cublasLtMatrixLayoutCreate, &created, ToCuda(problem.type), columns, rows,
      matrix.leading == 0 ? columns : matrix.leading));
  OwnedLayout layout(created, CublasLt().cublasLtMatrixLayoutDestroy);
  if (problem.batch > 1) {
    PF_RETURN_IF_ERROR(Set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                           static_cast<int32_t>(problem.batch)));
    PF_RETURN_IF_ERROR(Set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                           matrix.batch_stride));
  }
  return layout;
}

int32_t OperationOn(const MatrixLayout& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

StatusOr<OwnedProduct> DescribeProduct(const MatmulProblem& problem,
                                       const MatmulOptions& options) {
  const bool wide = problem.type == DataType::kFloat64;
  cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (options.allow_tf32 && problem.type == DataType::kFloat32) {
    compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  cublasLtMatmulDesc_t created = nullptr;
  PF_RETURN_IF_ERROR(PF_CUBLAS_LT(cublasLtMatmulDescCreate, &created, compute,
                                  wide ? CUDA_R_64F : CUDA_R_32F));
  OwnedProduct product(created, CublasLt().cublasLtMatmulDescDestroy);
  PF_RETURN_IF_ERROR(
      Set(product, CUBLASLT_MATMUL_DESC_TRANSA, OperationOn(problem.b)));
  PF_RETURN_IF_ERROR(
      Set(product, CUBLASLT_MATMUL_DESC_TRANSB, OperationOn(problem.a)));
  if (problem.has_bias) {
    PF_RETURN_IF_ERROR(Set(product, CUBLASLT_MATMUL_DESC_EPILOGUE,
                           uint32_t{CUBLASLT_EPILOGUE_BIAS}));
    // The heuristic reads the bias's alignment from its address.
    PF_RETURN_IF_ERROR(Set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                           static_cast<uintptr_t>(options.alignment)));
  }
  return product;
}

StatusOr<OwnedPreference> DescribePreference(const MatmulProblem& problem,
                                             const MatmulOptions& options) {
  cublasLtMatmulPreference_t created = nullptr;
  PF_RETURN_IF_ERROR(PF_CUBLAS_LT(cublasLtMatmulPreferenceCreate, &created));
  OwnedPreference preference(created,
                             CublasLt().cublasLtMatmulPreferenceDestroy);
  PF_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                         uint64_t{options.workspace_limit}));
  // The other schemes round partial sums to the output's type.
  PF_RETURN_IF_ERROR(Set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
  for (const auto& [name, matrix] :
       {std::pair{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.c},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.c}}) {
    // It must hold for every matrix of the batch.
    const size_t step =
        problem.batch > 1 ? matrix.batch_stride * SizeOf(problem.type) : 0;
    PF_RETURN_IF_ERROR(Set(
        preference, name,
        static_cast<uint32_t>(std::gcd(step, size_t{1} * options.alignment))));
  }
  return preference;
}

Status CheckProblem(const MatmulProblem& problem) {
  const auto [least, most] =
      std::minmax({problem.m, problem.n, problem.k, problem.batch});
  if (least < 1 || most > std::numeric_limits<int32_t>::max()) {
    return Unsupported("cuBLASLt takes sizes from 1 to 2^31 - 1");
  }
  if (!IsFloat(problem.type) || problem.c.transposed) {
    return Unsupported("the type must be a float, and C not transposed");
  }
  return OkStatus();
}

}  // namespace

struct MatmulPlan::Descriptors {
  static StatusOr<Descriptors> Create(const MatmulProblem& problem,
                                      const MatmulOptions& options);

  MatmulProblem problem;
  int alignment;
  OwnedProduct product;
  OwnedLayout a;
  OwnedLayout b;
  OwnedLayout c;
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms;
};

StatusOr<MatmulPlan::Descriptors> MatmulPlan::Descriptors::Create(
    const MatmulProblem& problem, const MatmulOptions& options) {
  PF_RETURN_IF_ERROR(CheckProblem(problem));
  PF_ASSIGN_OR_RETURN(cublasLtHandle_t handle, CurrentCublasLtHandle());
  PF_ASSIGN_OR_RETURN(OwnedProduct product, DescribeProduct(problem, options));
  PF_ASSIGN_OR_RETURN(OwnedLayout a,
                      DescribeMatrix(problem, problem.a, problem.m, problem.k));
  PF_ASSIGN_OR_RETURN(OwnedLayout b,
                      DescribeMatrix(problem, problem.b, problem.k, problem.n));
  PF_ASSIGN_OR_RETURN(OwnedLayout c,
                      DescribeMatrix(problem, problem.c, problem.m, problem.n));
  PF_ASSIGN_OR_RETURN(const OwnedPreference preference,
                      DescribePreference(problem, options));

  std::vector<cublasLtMatmulHeuristicResult_t> found(kMaxAlgorithms);
  int count = 0;
  PF_RETURN_IF_ERROR(PF_CUBLAS_LT(cublasLtMatmulAlgoGetHeuristic, handle,
                                  product.get(), b.get(), a.get(), c.get(),
                                  c.get(), preference.get(), kMaxAlgorithms,
                                  found.data(), &count));
  found.resize(count);
  std::erase_if(found, [](const cublasLtMatmulHeuristicResult_t& result) {
    return result.state != CUBLAS_STATUS_SUCCESS;
  });
  if (found.empty()) return Unsupported("cuBLASLt has no algorithm");
  return Descriptors{problem,         options.alignment, std::move(product),
                     std::move(a),    std::move(b),      std::move(c),
                     std::move(found)};
}

StatusOr<MatmulPlan> MatmulPlan::Create(const MatmulProblem& problem,
                                        const MatmulOptions& options) {
  StatusOr<Descriptors> made = Descriptors::Create(problem, options);
  PF_RETURN_IF_ERROR(made.status().WithContext(
      problem.type, " matrix product of m=", problem.m, " n=", problem.n,
      " k=", problem.k, " batch=", problem.batch));
  MatmulPlan plan;
  for (const cublasLtMatmulHeuristicResult_t& result : made->algorithms) {
    plan.workspaces_.push_back(result.workspaceSize);
  }
  plan.descriptors_ = std::make_shared<const Descriptors>(*std::move(made));
  return plan;
}

Status MatmulPlan::Run(const MatmulOperands& operands, void* scratch,
                       Stream stream, int algorithm) const {
  const Descriptors& plan = *descriptors_;
  if (algorithm < 0 || algorithm >= num_algorithms()) {
    return InvalidArgument("cuBLASLt offers ", num_algorithms(),
                           " algorithms, so none has index ", algorithm);
  }
  if (operands.alignment() < std::min(plan.alignment, 256)) {
    return InvalidArgument(
        "the matrix product was planned for operands "
        "aligned to ",
        plan.alignment, " bytes, not ", operands.alignment());
  }
  PF_ASSIGN_OR_RETURN(cublasLtHandle_t handle, CurrentCublasLtHandle());
  if (plan.problem.has_bias) {
    PF_RETURN_IF_ERROR(
        Set(plan.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias));
  }
  const auto multiply = [&](auto alpha, auto beta) {
    return PF_CUBLAS_LT(cublasLtMatmul, handle, plan.product.get(), &alpha,
                        operands.b, plan.b.get(), operands.a, plan.a.get(),
                        &beta, operands.c, plan.c.get(), operands.c,
                        plan.c.get(), &plan.algorithms[algorithm].algo, scratch,
                        workspace_bytes(algorithm), stream);
  };
  return plan.problem.type == DataType::kFloat64
             ? multiply(operands.alpha, operands.beta)
             : multiply(static_cast<float>(operands.alpha),
                        static_cast<float>(operands.beta));
}

}  // namespace portafilter
