#include "operators/conv/solvers/libraries/cudnn/graph.h"

#include <array>
#include <optional>

#include "core/cuda/cudnn_library.h"
#include "operators/conv/policy.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"

namespace portafilter {
namespace {

enum TensorId : int64_t { kX = 1, kW, kY, kBias, kResidual, kFirstVirtual };

// What cuDNN calls the parts of each pass.
struct PassNames {
  cudnnBackendDescriptorType_t kind;
  cudnnBackendAttributeName_t x, w, y, convolution, alpha, beta;
};

// Indexed by CudnnPass.
constexpr std::array<PassNames, 3> kPassNames = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
}};

// One operation of the epilogue, with its second operand if it has one.
struct PointwiseStep {
  cudnnPointwiseMode_t mode;
  std::optional<TensorId> operand;
};

std::optional<cudnnPointwiseMode_t> ModeOf(Activation activation) {
  switch (activation.kind) {
    case Activation::kRelu:
      return CUDNN_POINTWISE_RELU_FWD;
    case Activation::kSigmoid:
      return CUDNN_POINTWISE_SIGMOID_FWD;
    case Activation::kTanh:
      return CUDNN_POINTWISE_TANH_FWD;
    case Activation::kSilu:
      return CUDNN_POINTWISE_SWISH_FWD;
    default:
      return std::nullopt;
  }
}

// In the order that cuDNN's precompiled fusion expects.
std::vector<PointwiseStep> EpilogueSteps(const ConvProblem& problem) {
  std::vector<PointwiseStep> steps;
  if (problem.residual) steps.push_back({CUDNN_POINTWISE_ADD, kResidual});
  if (problem.bias) steps.push_back({CUDNN_POINTWISE_ADD, kBias});
  if (const auto mode = ModeOf(problem.activation)) steps.push_back({*mode});
  return steps;
}

class OperationBuilder {
 public:
  OperationBuilder(const ConvProblem& problem, DataType compute_type)
      : problem_(problem),
        compute_type_(compute_type),
        dimensions_(DimensionsOf(problem)) {}

  StatusOr<std::vector<CudnnDescriptor>> Build() const {
    const std::vector<PointwiseStep> steps = EpilogueSteps(problem_);
    // The result of operation i is virtual, unless it is the last.
    const auto result_of = [&](size_t i) -> int64_t {
      return i < steps.size() ? kFirstVirtual + static_cast<int64_t>(i)
                              : WrittenId();
    };
    std::vector<CudnnDescriptor> operations;
    PF_ASSIGN_OR_RETURN(const CudnnDescriptor first, Convolution(result_of(0)));
    operations.push_back(first);
    for (size_t i = 0; i < steps.size(); ++i) {
      PF_ASSIGN_OR_RETURN(const CudnnDescriptor next,
                          Pointwise(steps[i], result_of(i), result_of(i + 1)));
      operations.push_back(next);
    }
    return operations;
  }

 private:
  TensorId WrittenId() const { return problem_.dgrad() ? kX : kY; }

  CudnnTensorShape ShapeOf(int64_t id) const {
    if (id == kX) return dimensions_.x;
    if (id == kW) return dimensions_.w;
    if (id == kY) return dimensions_.y;
    CudnnTensorShape written = ShapeOf(WrittenId());
    if (id != kBias) return written;
    std::vector<int64_t> sizes(written.sizes.size(), 1);
    sizes[1] = written.sizes[1];
    return DenseShape(sizes, problem_.order);
  }

  Status SetTensor(CudnnDescriptor& operation, CudnnDescriptor::Name name,
                   int64_t id) const {
    const CudnnTensorShape shape = ShapeOf(id);
    const bool is_virtual = id >= kFirstVirtual;
    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor tensor,
        CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                 ToCudnn(is_virtual ? compute_type_ : problem_.type))
            .SetInts(CUDNN_ATTR_TENSOR_DIMENSIONS, shape.sizes)
            .SetInts(CUDNN_ATTR_TENSOR_STRIDES, shape.strides)
            .SetInts(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
            .SetInts(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT,
                     {is_virtual ? kMaxAlignment : problem_.alignment})
            .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
            .Finalize());
    operation.SetDescriptors(name, {tensor});
    return OkStatus();
  }

  void SetFactor(CudnnDescriptor& operation, CudnnDescriptor::Name name,
                 float value) const {
    if (problem_.type == DataType::kFloat64) {
      operation.Set(name, CUDNN_TYPE_DOUBLE, double{value});
    } else {
      operation.Set(name, CUDNN_TYPE_FLOAT, value);
    }
  }

  StatusOr<CudnnDescriptor> Convolution(int64_t result) const {
    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor window,
        CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
                 ToCudnn(compute_type_))
            .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .SetInts(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS,
                     {std::ssize(dimensions_.strides)})
            .SetInts(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, dimensions_.head_pads)
            .SetInts(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
                     dimensions_.tail_pads)
            .SetInts(CUDNN_ATTR_CONVOLUTION_DILATIONS, dimensions_.dilations)
            .SetInts(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, dimensions_.strides)
            .Finalize());
    const PassNames& names = kPassNames[CudnnPassOf(problem_)];
    CudnnDescriptor operation(names.kind);
    operation.SetDescriptors(names.convolution, {window});
    PF_RETURN_IF_ERROR(
        SetTensor(operation, names.x, problem_.dgrad() ? result : kX));
    PF_RETURN_IF_ERROR(SetTensor(operation, names.w, kW));
    PF_RETURN_IF_ERROR(
        SetTensor(operation, names.y, problem_.fprop() ? result : kY));
    SetFactor(operation, names.alpha, problem_.scale);
    SetFactor(operation, names.beta, problem_.accumulate ? 1 : 0);
    return operation.Finalize();
  }

  StatusOr<CudnnDescriptor> Pointwise(const PointwiseStep& step, int64_t input,
                                      int64_t result) const {
    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor function,
        CudnnDescriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                 step.mode)
            .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
                 ToCudnn(compute_type_))
            .Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION,
                 CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
            .Finalize());
    CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.SetDescriptors(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                             {function});
    PF_RETURN_IF_ERROR(
        SetTensor(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input));
    PF_RETURN_IF_ERROR(
        SetTensor(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result));
    if (step.operand) {
      PF_RETURN_IF_ERROR(SetTensor(
          operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *step.operand));
    }
    return operation.Finalize();
  }

  const ConvProblem& problem_;
  DataType compute_type_;
  CudnnDimensions dimensions_;
};

}  // namespace

bool CanDescribe(Activation activation) {
  return activation == Activation::kIdentity || ModeOf(activation).has_value();
}

StatusOr<std::vector<CudnnDescriptor>> DescribeOperations(
    const ConvProblem& problem, DataType compute_type) {
  return OperationBuilder(problem, compute_type).Build();
}

StatusOr<CudnnDescriptor> DescribeGraph(const ConvProblem& problem,
                                        DataType compute_type,
                                        cudnnHandle_t handle) {
  PF_ASSIGN_OR_RETURN(const std::vector<CudnnDescriptor> operations,
                      DescribeOperations(problem, compute_type));
  return CudnnDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .SetDescriptors(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Finalize();
}

StatusOr<CudnnDescriptor> DescribeArguments(const ConvProblem& problem,
                                            const ConvBuffers& buffers,
                                            void* workspace) {
  std::vector<int64_t> ids = {kX, kW, kY};
  std::vector<const void*> addresses = {
      problem.dgrad() ? buffers.out : buffers.x,
      problem.wgrad ? buffers.dw : buffers.w,
      problem.fprop() ? buffers.out : buffers.y};
  if (problem.bias) {
    ids.push_back(kBias);
    addresses.push_back(buffers.bias);
  }
  if (problem.residual) {
    ids.push_back(kResidual);
    addresses.push_back(buffers.residual);
  }
  return CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .SetInts(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .SetArray(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                addresses.size(), static_cast<const void*>(addresses.data()))
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .Finalize();
}

}  // namespace portafilter
