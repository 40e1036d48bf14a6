// A product runs as one pass of a 1x1 convolution, so that its plan is checked
// like any other. cuBLASLt has algorithms that are wrong for some long sums.
#include "operators/fc/gpu_product.h"

#include "core/log.h"
#include "operators/conv/gpu_conv.h"

namespace portafilter {
namespace {

// Each product of a batch is one group of a channels-first sample.
ConvProblem AsGroups(const MatmulProblem& product) {
  ConvProblem problem = {.type = product.type, .order = Order::kNchw};
  ConvGeometry& g = problem.geometry;
  problem.wgrad = product.b.transposed;
  problem.writes = product.a.transposed ? Side::kX : Side::kY;
  if (problem.wgrad) problem.writes = Side::kNone;
  g.batch = 1;
  g.groups = product.batch;
  g.channels = g.groups * (problem.wgrad ? product.n : product.k);
  g.filters = g.groups * product.m;
  if (problem.dgrad()) std::swap(g.channels, g.filters);
  g.axes[2].in = g.axes[2].out = problem.wgrad ? product.k : product.n;
  return problem;
}

ConvProblem AsConvolution(const MatmulProblem& product) {
  if (product.batch > 1) return AsGroups(product);
  ConvProblem problem = {
      .type = product.type, .order = Order::kNhwc, .bias = product.has_bias};
  ConvGeometry& g = problem.geometry;
  problem.wgrad = product.a.transposed;
  g.batch = problem.wgrad ? product.k : product.m;
  if (product.b.transposed) {
    problem.writes = Side::kY;
    g.channels = product.k;
    g.filters = product.n;
  } else {
    problem.writes = problem.wgrad ? Side::kNone : Side::kX;
    g.channels = product.n;
    g.filters = problem.wgrad ? product.m : product.k;
  }
  return problem;
}

ConvBuffers BuffersOf(const ConvProblem& problem, const MatmulOperands& of) {
  if (problem.wgrad) return {.x = of.b, .y = of.a, .dw = of.c};
  if (problem.order == Order::kNchw) {
    return problem.dgrad() ? ConvBuffers{.w = of.a, .y = of.b, .out = of.c}
                           : ConvBuffers{.x = of.b, .w = of.a, .out = of.c};
  }
  if (problem.dgrad()) return {.w = of.b, .y = of.a, .out = of.c};
  return {.x = of.a, .w = of.b, .bias = of.bias, .out = of.c};
}

}  // namespace

GpuProduct MakeGpuProduct(const MatmulProblem& product, bool allow_tf32) {
  ConvPolicy policy = {
      .deterministic = true,
      .tensor_cores = allow_tf32 || product.type != DataType::kFloat32,
      .solver = "pointwise"};
  return [problem = AsConvolution(product), policy, conv = GpuConv(policy)](
             const Context& context, const MatmulOperands& operands) mutable {
    const ConvBuffers buffers = BuffersOf(problem, operands);
    problem.alignment = buffers.alignment();
    Status status = conv.Run(context, problem, buffers);
    if (policy.solver.empty() || !Condemns(status)) return status;
    WarnOnce(StrCat("a matrix product leaves cuBLASLt for another solver: ",
                    status));
    policy.solver.clear();
    conv = GpuConv(policy);
    return conv.Run(context, problem, buffers);
  };
}

}  // namespace portafilter
