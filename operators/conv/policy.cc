#include "operators/conv/policy.h"

#include <cstdlib>

namespace portafilter {
namespace {

bool Tf32IsOverridden() {
  const char* value = std::getenv("NVIDIA_TF32_OVERRIDE");
  return value != nullptr && std::string_view(value) == "0";
}

}  // namespace

CudnnPass CudnnPassOf(const ConvProblem& problem) {
  if (problem.wgrad) return kWgrad;
  return problem.fprop() ? kFprop : kDgrad;
}

std::span<const std::string_view> AlgorithmNames(CudnnPass pass) {
  static constexpr std::array<std::string_view, 8> kForward = {
      "IMPLICIT_GEMM", "IMPLICIT_PRECOMP_GEMM",
      "GEMM",          "DIRECT",
      "FFT",           "FFT_TILING",
      "WINOGRAD",      "WINOGRAD_NONFUSED"};
  static constexpr std::array<std::string_view, 7> kFilter = {
      "ALGO_0",    "ALGO_1", "FFT", "ALGO_3", "WINOGRAD", "WINOGRAD_NONFUSED",
      "FFT_TILING"};
  static constexpr std::array<std::string_view, 6> kData = {
      "ALGO_0", "ALGO_1", "FFT", "FFT_TILING", "WINOGRAD", "WINOGRAD_NONFUSED"};
  if (pass == kFprop) return kForward;
  if (pass == kWgrad) return kFilter;
  return kData;
}

std::span<const std::string_view> SolverNames() {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"bias_gradient",    "depthwise_line",
                                       "depthwise_strip",  "depthwise_band",
                                       "depthwise_long",   "depthwise_nhwc",
                                       "via_nchw",         "narrow_groups",
                                       "few_channels",     "thin_pointwise",
                                       "few_rows",         "halo",
                                       "halo_dw",          "halo_groups",
                                       "patch_gradients",  "patch_statistics",
                                       "strided_signal",   "warpgroup",
                                       "patches",          "via_nhwc",
                                       "batch_split",      "split",
                                       "pointwise",        "cudnn",
                                       "epilogue",         "cudnn_numbered",
                                       "explicit_padding", "realign",
                                       "general",          "direct"});
  return kNames;
}

Status ConvPolicy::CheckWorkspace(size_t bytes) const {
  if (bytes <= effective_limit()) return OkStatus();
  return Unsupported("it needs ", bytes,
                     " bytes of workspace, but ws_nbytes_limit leaves ",
                     effective_limit());
}

ConvPolicy ConvPolicy::For(const ConvProblem& problem) const {
  ConvPolicy policy = *this;
  if (!problem.fprop() || problem.geometry.empty()) {
    policy.forced[kFprop] = kNotForced;
  }
  if (!problem.wgrad || problem.geometry.empty()) {
    policy.forced[kWgrad] = kNotForced;
  }
  if (!problem.dgrad() || problem.geometry.empty()) {
    policy.forced[kDgrad] = kNotForced;
  }
  if (!policy.forces_algorithm()) policy.limit_is_stated = false;
  if (problem.geometry.empty() || !(problem.has_data_pass() || problem.wgrad)) {
    policy.solver.clear();
  }
  if (problem.type != DataType::kFloat16) policy.float16_compute = false;
  if (problem.type == DataType::kFloat32 && Tf32IsOverridden()) {
    policy.tensor_cores = false;
  }
  if (deterministic || problem.geometry.empty()) policy.search = false;
  return policy;
}

std::string ToString(const ConvPolicy& policy) {
  std::string text = policy.workspace_limit == kNoLimit
                         ? "limit=none"
                         : StrCat("limit=", policy.workspace_limit);
  if (policy.limit_is_stated) text += " stated";
  if (policy.deterministic) text += " deterministic";
  if (!policy.tensor_cores) text += " no_tensor_cores";
  if (policy.float16_compute) text += " float16_compute";
  if (policy.forces_algorithm()) {
    text += StrCat(" forced=", StrJoin(policy.forced, ":"));
  }
  if (!policy.solver.empty()) text += StrCat(" solver=", policy.solver);
  if (policy.nesting == Nesting::kInBatchSplit) text += " in_batch_split";
  if (policy.nesting == Nesting::kInRewrite) text += " in_rewrite";
  return text;
}

}  // namespace portafilter
