// One way to compute convolutions on a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVER_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/device.h"
#include "core/status.h"
#include "operators/conv/features.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"
#include "operators/conv/work.h"

// cuDNN's own name for what a cudnnHandle_t points to.
struct cudnnContext;

namespace portafilter {

// A problem, a policy, and the GPU that will run the plan.
struct ConvRequest {
  ConvProblem problem;
  ConvPolicy policy;
  GpuInfo gpu;
  size_t cudnn_version = 0;
  cudnnContext* cudnn = nullptr;  // The calling thread's handle.
  // The likeliest candidates have failed, so a longer list is worth its time.
  bool wants_more_candidates = false;
};

inline constexpr size_t kWorkspaceAlignment = 256;

// What one run of a plan works with.
struct ConvLaunch {
  // For an inner plan, with the workspace that is left after the first `bytes`.
  ConvLaunch After(size_t bytes) const {
    return {stream, cudnn, workspace + bytes, nullptr, is_captured};
  }

  Stream stream = nullptr;
  cudnnContext* cudnn = nullptr;  // A plan that calls it sets its stream.
  // Aligned to kWorkspaceAlignment. May hold anything, NaN too.
  std::byte* workspace = nullptr;
  // What the plan's `pack` has written, or null to have it packed in this run.
  const std::byte* packed = nullptr;
  bool is_captured = false;  // Into a CUDA graph.
};

// Ready to run one problem, any number of times, on one thread at a time.
struct ConvPlan {
  size_t workspace_bytes = 0;
  // Only queues work: it neither allocates nor waits, so it can be captured.
  std::function<Status(const ConvBuffers&, const ConvLaunch&)> run;

  // For a plan that first lays W and the bias out in a way of its own. If they
  // are constant, the caller does that once, into memory aligned as a
  // workspace.
  size_t packed_bytes = 0;
  std::function<Status(const ConvBuffers&, std::byte* packed, Stream)> pack;

  // Whether cuDNN or cuBLASLt runs some of it. The planner sets it where an
  // inner plan does.
  bool calls_library = false;
};

inline ConvPlan LibraryPlan(size_t workspace_bytes,
                            const decltype(ConvPlan::run)& run) {
  return {
      .workspace_bytes = workspace_bytes, .run = run, .calls_library = true};
}

// The plan of a kernel that reads `launch.packed`, and has no other workspace.
inline ConvPlan PlanWithPacking(size_t packed_bytes,
                                const decltype(ConvPlan::pack)& pack,
                                const decltype(ConvPlan::run)& run) {
  return {
      packed_bytes,
      [pack, run](const ConvBuffers& buffers, ConvLaunch launch) {
        if (launch.packed == nullptr) {
          PF_RETURN_IF_ERROR(pack(buffers, launch.workspace, launch.stream));
          launch.packed = launch.workspace;
        }
        return run(buffers, launch);
      },
      packed_bytes, pack};
}

// Gives a rewrite the plans of the problems that it wraps.
class InnerPlanner {
 public:
  virtual ~InnerPlanner() = default;

  // The rewrite keeps `reserved` bytes of the workspace limit for itself.
  virtual StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                                  size_t reserved) = 0;

  // Likewise, for a plan that the rewrite runs that many times.
  virtual StatusOr<ConvPlan> PlanRepeated(const ConvProblem& problem,
                                          size_t reserved, int64_t /*runs*/) {
    return Plan(problem, reserved);
  }
};

// One configuration of a solver.
struct Candidate {
  // All that Build needs. Tuning files store it. No spaces or parentheses.
  std::string config;
  // How much longer than its solver's estimate the rule should expect.
  double extra_microseconds = 0;
  // Building it compiles code, for up to a second.
  bool compiles = false;
  // It cannot be faster than this, so a search that is may skip it.
  double least_microseconds = 0;
};

// Stateless; any thread may call it.
class ConvSolver {
 public:
  enum class Role {
    // Runs kernels.
    kKernel,
    // Rearranges the data around inner problems.
    kRewrite,
    // A rewrite that leaves the convolution itself as it is, so that a forced
    // algorithm or solver passes through to its inner problems.
    kAdapter,
    // A rewrite into parts of the batch.
    kBatchSplit,
    // Runs exactly the forced algorithm.
    kForced,
    // Takes every plain problem, empty ones too, with no workspace.
    kLastResort,
  };

  // The name is stored in tuning files and given by users: it never changes.
  constexpr ConvSolver(std::string_view name, Role role, Features features)
      : name_(name), role_(role), features_(features) {}
  virtual ~ConvSolver() = default;

  std::string_view name() const { return name_; }
  Role role() const { return role_; }
  bool has_inner_problems() const {
    return role_ == Role::kRewrite || role_ == Role::kAdapter ||
           role_ == Role::kBatchSplit;
  }

  // OK is a promise of a correct result within the policy: the same bits on
  // every run if `deterministic`, and no tensor cores without `tensor_cores`.
  // Otherwise Unsupported tells the user why not. Selection sees to the
  // workspace limit, forcing and empty tensors.
  Status CheckApplicable(const ConvRequest& request) const {
    PF_RETURN_IF_ERROR(CheckFeatures(request.problem, features_));
    return CheckClass(request);
  }

  // What the rule goes by. For a solver with inner problems it leaves those
  // out. The others are asked before their candidates, with an empty `config`,
  // and answer for the first. With none, the solver comes after all that
  // answer.
  virtual std::optional<Work> WorkOf(const ConvRequest& /*request*/,
                                     const std::string& /*config*/) const {
    return std::nullopt;
  }

  // Most promising first. Depends on nothing but the request.
  virtual StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const = 0;

  // `config` may come from a file, so one that does not fit is an error.
  virtual StatusOr<ConvPlan> Build(const ConvRequest& request,
                                   const std::string& config,
                                   InnerPlanner& inner) const = 0;

 private:
  // The rest of CheckApplicable, for a problem with none but its features.
  virtual Status CheckClass(const ConvRequest& request) const = 0;

  std::string_view name_;
  Role role_;
  Features features_;
};

// A solver with nothing to configure.
class SingleCandidateSolver : public ConvSolver {
 public:
  using ConvSolver::ConvSolver;

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& /*request*/) const override {
    return std::vector<Candidate>(1);
  }
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVER_H_
