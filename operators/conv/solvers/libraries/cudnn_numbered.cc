#include "operators/conv/solvers/libraries/cudnn_numbered.h"

#include <limits>
#include <memory>
#include <utility>

#include "core/cuda/cudnn_library.h"
#include "glog/logging.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"

namespace portafilter {
namespace {

std::vector<int> Narrowed(const std::vector<int64_t>& values) {
  return {values.begin(), values.end()};
}

bool IsDeterministic(CudnnPass pass, int algorithm) {
  if (pass == kWgrad) {
    return algorithm != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 &&
           algorithm != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
  }
  return pass == kFprop || algorithm != CUDNN_CONVOLUTION_BWD_DATA_ALGO_0;
}

// One pass, in the descriptors of cuDNN's older API.
class NumberedPass {
 public:
  NumberedPass(const NumberedPass&) = delete;
  NumberedPass& operator=(const NumberedPass&) = delete;

  static StatusOr<std::shared_ptr<const NumberedPass>> Create(
      const ConvRequest& request) {
    std::shared_ptr<NumberedPass> pass(new NumberedPass(request.problem));
    PF_RETURN_IF_ERROR(pass->Describe(request.policy));
    return pass;
  }

  ~NumberedPass() {
    // Each accepts a null descriptor.
    for (const Status& status :
         {PF_CUDNN(cudnnDestroyTensorDescriptor, x_),
          PF_CUDNN(cudnnDestroyTensorDescriptor, y_),
          PF_CUDNN(cudnnDestroyFilterDescriptor, w_),
          PF_CUDNN(cudnnDestroyConvolutionDescriptor, window_)}) {
      LOG_IF(WARNING, !status.ok()) << status;
    }
  }

  StatusOr<size_t> WorkspaceBytes(cudnnHandle_t handle, int algorithm) const {
    size_t bytes = 0;
    if (problem_.fprop()) {
      PF_RETURN_IF_ERROR(PF_CUDNN(
          cudnnGetConvolutionForwardWorkspaceSize, handle, x_, w_, window_, y_,
          static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), &bytes));
    } else if (problem_.dgrad()) {
      PF_RETURN_IF_ERROR(PF_CUDNN(
          cudnnGetConvolutionBackwardDataWorkspaceSize, handle, w_, y_, window_,
          x_, static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), &bytes));
    } else {
      PF_RETURN_IF_ERROR(PF_CUDNN(
          cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, x_, y_,
          window_, w_, static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm),
          &bytes));
    }
    return bytes;
  }

  // cuDNN reads the factors as double for float64, and as float otherwise.
  template <typename Factor>
  Status Run(int algorithm, size_t bytes, const ConvBuffers& buffers,
             const ConvLaunch& launch) const {
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnSetStream, launch.cudnn, launch.stream));
    const Factor alpha = problem_.scale;
    const Factor beta = problem_.accumulate ? 1 : 0;
    if (problem_.fprop()) {
      return PF_CUDNN(cudnnConvolutionForward, launch.cudnn, &alpha, x_,
                      buffers.x, w_, buffers.w, window_,
                      static_cast<cudnnConvolutionFwdAlgo_t>(algorithm),
                      launch.workspace, bytes, &beta, y_, buffers.out);
    }
    if (problem_.dgrad()) {
      return PF_CUDNN(cudnnConvolutionBackwardData, launch.cudnn, &alpha, w_,
                      buffers.w, y_, buffers.y, window_,
                      static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm),
                      launch.workspace, bytes, &beta, x_, buffers.out);
    }
    return PF_CUDNN(cudnnConvolutionBackwardFilter, launch.cudnn, &alpha, x_,
                    buffers.x, y_, buffers.y, window_,
                    static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm),
                    launch.workspace, bytes, &beta, w_, buffers.dw);
  }

 private:
  explicit NumberedPass(const ConvProblem& problem) : problem_(problem) {}

  Status DescribeTensor(const CudnnTensorShape& shape,
                        cudnnTensorDescriptor_t& tensor) const {
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnCreateTensorDescriptor, &tensor));
    return PF_CUDNN(cudnnSetTensorNdDescriptor, tensor, ToCudnn(problem_.type),
                    static_cast<int>(shape.sizes.size()),
                    Narrowed(shape.sizes).data(),
                    Narrowed(shape.strides).data());
  }

  Status Describe(const ConvPolicy& policy) {
    const CudnnDimensions dimensions = DimensionsOf(problem_);
    PF_RETURN_IF_ERROR(DescribeTensor(dimensions.x, x_));
    PF_RETURN_IF_ERROR(DescribeTensor(dimensions.y, y_));
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnCreateFilterDescriptor, &w_));
    PF_RETURN_IF_ERROR(PF_CUDNN(
        cudnnSetFilterNdDescriptor, w_, ToCudnn(problem_.type),
        problem_.order == Order::kNchw ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
        static_cast<int>(dimensions.w.sizes.size()),
        Narrowed(dimensions.w.sizes).data()));

    const bool narrow = SizeOf(problem_.type) == 2;
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnCreateConvolutionDescriptor, &window_));
    PF_RETURN_IF_ERROR(
        PF_CUDNN(cudnnSetConvolutionNdDescriptor, window_,
                 static_cast<int>(dimensions.strides.size()),
                 Narrowed(dimensions.head_pads).data(),
                 Narrowed(dimensions.strides).data(),
                 Narrowed(dimensions.dilations).data(), CUDNN_CROSS_CORRELATION,
                 narrow && !policy.float16_compute ? CUDNN_DATA_FLOAT
                                                   : ToCudnn(problem_.type)));
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnSetConvolutionGroupCount, window_,
                                static_cast<int>(problem_.geometry.groups)));
    // The default already allows TF32 for float32.
    const cudnnMathType_t allowed =
        narrow ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
    return PF_CUDNN(cudnnSetConvolutionMathType, window_,
                    policy.tensor_cores ? allowed : CUDNN_FMA_MATH);
  }

  ConvProblem problem_;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t window_ = nullptr;
};

// The workspace of an algorithm that can run within the policy.
StatusOr<size_t> CheckAlgorithm(const ConvRequest& request,
                                const NumberedPass& pass, int algorithm) {
  if (request.policy.deterministic &&
      !IsDeterministic(CudnnPassOf(request.problem), algorithm)) {
    return Unsupported("it is not deterministic");
  }
  PF_ASSIGN_OR_RETURN(const size_t bytes,
                      pass.WorkspaceBytes(request.cudnn, algorithm));
  PF_RETURN_IF_ERROR(request.policy.CheckWorkspace(bytes));
  return bytes;
}

Status Refuse(const ConvRequest& request, const NumberedPass& pass,
              const Status& reason) {
  constexpr std::array kPassNames = {"forward", "filter gradient",
                                     "data gradient"};
  const CudnnPass which = CudnnPassOf(request.problem);
  const int forced = request.policy.forced[which];
  const auto names = AlgorithmNames(which);
  std::vector<std::string> usable;
  for (int algorithm = 0; algorithm < std::ssize(names); ++algorithm) {
    if (algorithm != forced && CheckAlgorithm(request, pass, algorithm).ok()) {
      usable.push_back(StrCat(names[algorithm], " (", algorithm, ")"));
    }
  }
  return Unsupported(
      "the forced ", kPassNames[which], " algorithm ", names[forced], " (",
      forced, ") cannot run: ", reason,
      ". Those that can: ", usable.empty() ? "none" : StrJoin(usable, ", "));
}

class CudnnNumbered final : public ConvSolver {
 public:
  CudnnNumbered()
      : ConvSolver("cudnn_numbered", Role::kForced, feature::kFloat64) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.pass_count() != 1) {
      return Unsupported("it takes one pass at a time");
    }
    // Algorithm 0 reads one value at a time. Others may fault.
    if (problem.alignment < kMaxAlignment &&
        request.policy.forced[CudnnPassOf(problem)] != 0) {
      return Unsupported("the algorithm may need aligned tensors");
    }
    return CheckCudnnPadding(problem.geometry, /*symmetric=*/true);
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    const CudnnPass pass = CudnnPassOf(request.problem);
    return std::vector<Candidate>{
        {std::string(AlgorithmNames(pass)[request.policy.forced[pass]])}};
  }

  // The policy, not the config, says which algorithm.
  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& /*inner*/) const override {
    const ConvGeometry& g = request.problem.geometry;
    if (std::max({g.x_size(), g.y_size(), g.w_size()}) >
        std::numeric_limits<int>::max()) {
      return Unsupported(
          "a forced algorithm takes no tensor of over 2^31 elements");
    }
    PF_ASSIGN_OR_RETURN(const auto pass, NumberedPass::Create(request));
    const int algorithm = request.policy.forced[CudnnPassOf(request.problem)];
    const StatusOr<size_t> bytes = CheckAlgorithm(request, *pass, algorithm);
    if (!bytes.ok()) return Refuse(request, *pass, bytes.status());
    return LibraryPlan(
        *bytes, [request, pass, algorithm, bytes = *bytes](
                    const ConvBuffers& buffers, const ConvLaunch& launch) {
          const Status status =
              request.problem.type == DataType::kFloat64
                  ? pass->Run<double>(algorithm, bytes, buffers, launch)
                  : pass->Run<float>(algorithm, bytes, buffers, launch);
          return status.code() == StatusCode::kUnsupported
                     ? Refuse(request, *pass, status)
                     : status;
        });
  }
};

}  // namespace

const ConvSolver& CudnnNumberedSolver() {
  static const auto* const solver = new CudnnNumbered;
  return *solver;
}

}  // namespace portafilter
