#include "operators/conv/policy_arguments.h"

#include <algorithm>
#include <array>
#include <string>

namespace portafilter {
namespace {

constexpr std::array kPasses = {kFprop, kWgrad, kDgrad};
constexpr std::array kForceArguments = {"force_algo_fwd", "force_algo_wgrad",
                                        "force_algo_dgrad"};

std::string ListAlgorithms(CudnnPass pass) {
  std::vector<std::string> entries;
  for (const std::string_view name : AlgorithmNames(pass)) {
    entries.push_back(StrCat(entries.size(), " ", name));
  }
  return StrJoin(entries, ", ");
}

StatusOr<int> AlgorithmByNumber(CudnnPass pass, int64_t number) {
  if (number < 0) return kNotForced;
  if (number < std::ssize(AlgorithmNames(pass))) {
    return static_cast<int>(number);
  }
  return InvalidArgument("there is no algorithm ", number, "; expected ",
                         ListAlgorithms(pass), ", or -1 for none");
}

// Also takes the names in full, as cudnn.h spells them.
StatusOr<int> AlgorithmByName(CudnnPass pass, const std::string& name) {
  constexpr std::array kPrefixes = {"cudnn_convolution_fwd_",
                                    "cudnn_convolution_bwd_filter_",
                                    "cudnn_convolution_bwd_data_"};
  if (const auto number = ParseInt(name)) {
    return AlgorithmByNumber(pass, *number);
  }
  const std::string given = ToLower(name);
  int number = 0;
  for (const std::string_view known : AlgorithmNames(pass)) {
    const std::string lower = ToLower(known);
    if (given == lower ||
        given == StrCat(kPrefixes[pass],
                        lower.starts_with("algo_") ? "" : "algo_", lower)) {
      return number;
    }
    ++number;
  }
  return InvalidArgument("there is no algorithm '", name, "'; expected ",
                         ListAlgorithms(pass));
}

Status ParseForcedAlgorithms(const Arguments& args, ConvPolicy& policy) {
  const std::span<const int64_t> list = args.Ints("force_algo");
  if (!list.empty() && list.size() != kPasses.size()) {
    return InvalidArgument("'force_algo' has ", list.size(),
                           " values; expected 3: forward, filter gradient and "
                           "data gradient");
  }
  for (const CudnnPass pass : kPasses) {
    const char* single = kForceArguments[pass];
    StatusOr<int> algorithm = kNotForced;
    if (!list.empty()) {
      if (args.Has(single)) {
        return InvalidArgument("give either 'force_algo' or '", single,
                               "', not both");
      }
      algorithm = AlgorithmByNumber(pass, list[pass]);
    } else if (args.Has(single)) {
      algorithm = args.HasInt(single)
                      ? AlgorithmByNumber(pass, args.Int(single))
                      : AlgorithmByName(pass, args.String(single));
    }
    PF_RETURN_IF_ERROR(algorithm.status().WithContext(
        "argument '", list.empty() ? single : "force_algo", "'"));
    policy.forced[pass] = *algorithm;
  }
  return OkStatus();
}

}  // namespace

std::vector<ArgSpec> PolicyArgSpecs(bool transposed) {
  using enum ArgType;
  const auto force = [](CudnnPass pass, const char* use) -> ArgSpec {
    return {kForceArguments[pass], kIntOrString,
            StrCat("Forces cuDNN's algorithm for ", use,
                   ", by number or name: ", ListAlgorithms(pass), "."),
            kNotForced};
  };
  std::vector<ArgSpec> specs = {
      {"exhaustive_search", kInt,
       "Time the candidates, once per problem, and keep the fastest.", 0},
      {.name = "deterministic",
       .doc = "Give the same bits on every run. Excludes `exhaustive_search`.",
       .default_value = 0,
       .overrides = {"exhaustive_search"}},
      {"ws_nbytes_limit", kInt,
       "The most scratch memory, in bytes: 0 for none, -1 for no limit.",
       static_cast<int64_t>(kDefaultWorkspaceLimit)},
      {"enable_tensor_core", kInt,
       "Allow tensor cores, and so TF32 for float32. 0 is true float32.", 1},
      {"force_algo", kInts,
       "`force_algo_fwd`, `force_algo_wgrad` and `force_algo_dgrad` as one "
       "list, in that order. Excludes them."},
      force(kFprop, "Conv and for ConvTranspose's input gradient"),
      force(kWgrad, "the filter gradient"),
      force(kDgrad, "ConvTranspose and for Conv's input gradient"),
      {"solver", kString, "Forces the solver of that name."},
      {"cudnn_state", kInt,
       "Which of the thread's 4 cuDNN handles and workspaces to use.", 0},
      {"shared_buffer", kInt, "No effect: scratch memory is always shared.", 0},
  };
  if (!transposed) {
    specs.push_back({"float16_compute", kInt,
                     "Allow float16 tensors to be summed in float16.", 0});
  }
  return specs;
}

StatusOr<ConvPolicy> ParsePolicy(const Arguments& args) {
  ConvPolicy policy = {.search = args.Bool("exhaustive_search"),
                       .deterministic = args.Bool("deterministic"),
                       .tensor_cores = args.Bool("enable_tensor_core"),
                       .float16_compute = args.Bool("float16_compute"),
                       .limit_is_stated = args.Has("ws_nbytes_limit"),
                       .solver = args.String("solver")};
  if (policy.search && policy.deterministic) {
    return InvalidArgument(
        "'deterministic' and 'exhaustive_search' exclude each other: timing "
        "may pick another engine on each run");
  }
  if (!policy.solver.empty() &&
      std::ranges::count(SolverNames(), policy.solver) == 0) {
    return InvalidArgument("there is no solver '", policy.solver,
                           "'; expected one of ", StrJoin(SolverNames(), ", "));
  }
  const int64_t limit = args.Int("ws_nbytes_limit");
  if (limit < -1) {
    return InvalidArgument("'ws_nbytes_limit' is ", limit,
                           "; expected a number of bytes, or -1 for no limit");
  }
  policy.workspace_limit = limit == -1 ? kNoLimit : static_cast<size_t>(limit);
  PF_RETURN_IF_ERROR(ParseForcedAlgorithms(args, policy));
  return policy;
}

}  // namespace portafilter
