// What the user asked for about how a problem is computed.
#ifndef PORTAFILTER_OPERATORS_CONV_POLICY_H_
#define PORTAFILTER_OPERATORS_CONV_POLICY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "operators/conv/problem.h"

namespace portafilter {

// cuDNN's passes, in the order of the `force_algo` list.
enum CudnnPass { kFprop = 0, kWgrad = 1, kDgrad = 2 };

// Of a problem that has exactly one of them.
CudnnPass CudnnPassOf(const ConvProblem& problem);

// The names of a pass's numbered algorithms, by number.
std::span<const std::string_view> AlgorithmNames(CudnnPass pass);

// What `solver` may name. The CPU has none of them, but checks the name too.
std::span<const std::string_view> SolverNames();

inline constexpr int kNotForced = -1;
inline constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();
inline constexpr size_t kDefaultWorkspaceLimit = size_t{64} << 20;

// Solvers nest in one order only, which keeps a search finite and short: a
// batch split, then a rewrite, then kernels. Adapters go anywhere.
enum class Nesting { kOutermost, kInBatchSplit, kInRewrite };

struct ConvPolicy {
  bool forces_algorithm() const {
    return forced != std::array{kNotForced, kNotForced, kNotForced};
  }
  // A forced algorithm overrides the default limit, but not a stated one.
  size_t effective_limit() const {
    return forces_algorithm() && !limit_is_stated ? kNoLimit : workspace_limit;
  }

  // Unsupported if that is over the limit.
  Status CheckWorkspace(size_t bytes) const;

  // Drops what cannot matter to `problem`, so that equal requests compare
  // equal. Also heeds NVIDIA_TF32_OVERRIDE=0, as NVIDIA's libraries do.
  ConvPolicy For(const ConvProblem& problem) const;

  bool operator==(const ConvPolicy&) const = default;

  bool search = false;
  bool deterministic = false;
  bool tensor_cores = true;
  bool float16_compute = false;
  size_t workspace_limit = kDefaultWorkspaceLimit;
  bool limit_is_stated = false;
  std::array<int, 3> forced = {kNotForced, kNotForced, kNotForced};
  std::string solver;  // A forced solver's name.
  Nesting nesting = Nesting::kOutermost;
};

// All that bears on which plan wins a search, so not `search` itself. Tuning
// files hold these strings, so a new field must be left out at its default.
std::string ToString(const ConvPolicy& policy);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_POLICY_H_
