// One way to compute convolutions on a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVER_H_

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/device.h"
#include "core/status.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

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
  // The same, with the workspace that is left after the first `bytes`.
  ConvLaunch After(size_t bytes) const {
    return {stream, cudnn, workspace + bytes};
  }

  Stream stream = nullptr;
  cudnnContext* cudnn = nullptr;  // Bound to `stream`.
  // Aligned to kWorkspaceAlignment. May hold anything, NaN too.
  std::byte* workspace = nullptr;
};

// Ready to run one problem, any number of times, on one thread at a time.
struct ConvPlan {
  size_t workspace_bytes = 0;
  // Only queues work: it neither allocates nor waits, so it can be captured.
  std::function<Status(const ConvBuffers&, const ConvLaunch&)> run;
};

// Gives a rewrite the plans of the problems that it wraps.
class InnerPlanner {
 public:
  virtual ~InnerPlanner() = default;

  // The rewrite keeps `reserved` bytes of the workspace limit for itself.
  virtual StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                                  size_t reserved) = 0;
};

// One configuration of a solver.
struct Candidate {
  // All that Build needs. Tuning files store it. No spaces or parentheses.
  std::string config;
  // Whether to take it when nothing is timed: the solver expects it to beat
  // every solver that comes later in the list.
  bool preferred = false;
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
    // Takes every problem, empty ones too, with no workspace.
    kLastResort,
  };

  // The name is stored in tuning files and given by users: it never changes.
  constexpr ConvSolver(std::string_view name, Role role)
      : name_(name), role_(role) {}
  virtual ~ConvSolver() = default;

  std::string_view name() const { return name_; }
  Role role() const { return role_; }

  // OK is a promise of a correct result within the policy: the same bits on
  // every run if `deterministic`, and no tensor cores without `tensor_cores`.
  // Otherwise Unsupported tells the user why not. Selection sees to the
  // workspace limit, forcing and empty tensors.
  virtual Status CheckApplicable(const ConvRequest& request) const = 0;

  // Most promising first. Depends on nothing but the request.
  virtual StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const = 0;

  // `config` may come from a file, so one that does not fit is an error.
  virtual StatusOr<ConvPlan> Build(const ConvRequest& request,
                                   const std::string& config,
                                   InnerPlanner& inner) const = 0;

 private:
  std::string_view name_;
  Role role_;
};

// A solver with nothing to configure.
class SingleCandidateSolver : public ConvSolver {
 public:
  using ConvSolver::ConvSolver;

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& /*request*/) const override {
    return std::vector<Candidate>{{.preferred = true}};
  }
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVER_H_
