#include "operators/conv/solvers/libraries/cudnn_engines.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "core/cuda/cudnn_library.h"
#include "operators/conv/floor.h"
#include "operators/conv/solvers/libraries/cudnn/deny_list.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"
#include "operators/conv/solvers/libraries/cudnn/engine.h"
#include "operators/conv/solvers/libraries/cudnn/graph.h"
#include "operators/conv/solvers/libraries/cudnn/stand_in.h"
#include "operators/conv/solvers/libraries/cudnn/work.h"

namespace portafilter {
namespace {

// Before an engine's name, for one that sums in float16.
constexpr std::string_view kHalfPrefix = "f16/";
// Before that, for one that may hide a NaN or is sometimes inexact. Only a
// search offers those, since it tests them.
constexpr std::string_view kTestedPrefix = "tested/";
// How much of a ranking to read: at first, and if that yields too few engines.
constexpr int64_t kShortRanking = 6;
constexpr int64_t kLongRanking = 64;
// How many of a stand-in's engines a search tries.
constexpr int kEnoughOfStandIn = 8;
// How many usable engines are enough, for the rule and for a search.
constexpr int kEnoughForRule = 2;
constexpr int kEnoughForSearch = 16;
// A large problem repays more.
constexpr int kEnoughForLargeSearch = 28;
constexpr double kLargeMicroseconds = 10;

// Of a bare pass: it reads one value at a time, and needs no workspace.
constexpr int64_t kPlainEngine = 0;

DataType UsualComputeType(DataType type) {
  return type == DataType::kFloat64 ? type : DataType::kFloat32;
}

// An engine with neither tensor cores nor a transform does every multiply-add
// on the float32 units. No card does more than 256 in a multiprocessor's cycle.
double LeastMicroseconds(const EngineNotes& notes, const ConvRequest& request) {
  constexpr double kPerMultiprocessorMicrosecond = 256 * 2000.0;
  if (notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ||
      notes.has(CUDNN_NUMERICAL_NOTE_WINOGRAD)) {
    return 0;
  }
  const ConvGeometry& g = request.problem.geometry;
  return static_cast<double>(g.w_size()) *
         static_cast<double>(g.batch * g.y_positions()) /
         (kPerMultiprocessorMicrosecond * request.gpu.multiprocessors);
}

// A transform's error scales with the whole tile, not with each value, and it
// is stored in the tensors' type. Only the smallest, in true float32 or better,
// is harmless.
bool TransformLosesPrecision(const EngineNotes& notes,
                             const ConvProblem& problem) {
  if (notes.has(CUDNN_NUMERICAL_NOTE_FFT)) return true;
  return notes.has(CUDNN_NUMERICAL_NOTE_WINOGRAD) &&
         (!notes.has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4) ||
          notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ||
          SizeOf(problem.type) == 2);
}

// Engines that add up their parts in the tensors' type say so only for float16,
// though they lose far more in bfloat16. So the same engine is asked about
// that.
bool SumsInReducedPrecision(int64_t index, const EngineNotes& notes,
                            const ConvRequest& request) {
  constexpr auto kReduced = CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  if (notes.has(kReduced)) return true;
  if (request.problem.type != DataType::kBFloat16) return false;
  ConvProblem half = request.problem;
  half.type = DataType::kFloat16;
  const auto graph = DescribeGraph(half, DataType::kFloat32, request.cudnn);
  if (!graph.ok()) return false;
  const auto half_notes = NotesOfEngine(*graph, index);
  return half_notes.ok() && half_notes->has(kReduced);
}

bool MayHideNan(const EngineNotes& notes, const ConvProblem& problem) {
  return problem.activation != Activation::kIdentity &&
         !notes.has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
}

const DeniedEngine* DenialOf(int64_t index, const EngineNotes& notes,
                             const ConvRequest& request) {
  return FindDenial(request, index,
                    notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
}

bool IsSometimesWrong(const DeniedEngine* denial) {
  return denial != nullptr &&
         denial->fault == DeniedEngine::Fault::kSometimesWrongNumbers;
}

Status CheckEngine(int64_t index, const EngineNotes& notes,
                   const ConvRequest& request) {
  const ConvPolicy& policy = request.policy;
  // Others accept any alignment, and then refuse to run or fault.
  if (request.problem.alignment < kMaxAlignment && index != kPlainEngine) {
    return Unsupported("the engine may need aligned tensors");
  }
  if (policy.deterministic &&
      notes.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) {
    return Unsupported("the engine is not deterministic");
  }
  if (!policy.tensor_cores && notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) {
    return Unsupported("the engine uses tensor cores");
  }
  if (notes.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) {
    return Unsupported("the engine lowers its inputs' precision");
  }
  if (!policy.float16_compute &&
      SumsInReducedPrecision(index, notes, request)) {
    return Unsupported("the engine sums in reduced precision");
  }
  if (TransformLosesPrecision(notes, request.problem)) {
    return Unsupported("the engine's transform loses precision");
  }
  if (const DeniedEngine* denial = DenialOf(index, notes, request);
      denial != nullptr && !IsSometimesWrong(denial)) {
    return Unsupported("the engine is on the deny list: ", denial->reason);
  }
  return OkStatus();
}

// Elsewhere cuDNN is as often slower with an epilogue as faster, so only a
// search picks it.
bool FusingPays(const ConvProblem& problem) {
  return problem.fprop() && problem.order == Order::kNhwc &&
         problem.geometry.groups == 1 &&
         problem.activation == Activation::kIdentity;
}

// How far an engine falls short of the one that CudnnWork expects.
double ExtraMicroseconds(const EngineNotes& notes, const ConvRequest& request) {
  constexpr double kToCompile = 1e6;
  constexpr double kTooShortToMatter = 20;
  constexpr double kScalarSlowness = 8;
  const ConvProblem& problem = request.problem;
  if (notes.compiles) return kToCompile;
  if (!request.policy.tensor_cores || IsDepthwise(problem.geometry) ||
      problem.type == DataType::kFloat64) {
    return 0;
  }
  // A tight workspace limit may leave only engines without tensor cores.
  const double least = LeastMicroseconds(notes, request);
  return problem.has_epilogue() ||
                 least > 2 * FloorMicroseconds(problem) + kTooShortToMatter
             ? kScalarSlowness * least
             : 0;
}

// Of the engines that may hide a NaN. Only these have been seen to gain.
bool IsWorthTesting(const EngineNotes& notes, const ConvRequest& request) {
  ConvProblem linear = request.problem;
  linear.activation = Activation::kIdentity;
  return request.policy.search && linear.bias && FusingPays(linear) &&
         request.problem.activation == Activation::kRelu && !notes.compiles &&
         notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
}

// Merges the rankings of several heuristics, without repeats.
class CandidateList {
 public:
  explicit CandidateList(const ConvRequest& request) : request_(request) {}

  void Add(DataType compute_type) {
    const auto graph =
        DescribeGraph(request_.problem, compute_type, request_.cudnn);
    if (!graph.ok()) {
      failure_ = graph.status();
      return;
    }
    const std::string prefix(compute_type == DataType::kFloat16 ? kHalfPrefix
                                                                : "");
    // Each further query costs from one to thirty milliseconds. Heuristic B is
    // left out: in cuDNN 9.14 and 9.19 it crashes on some small problems.
    usable_ = 0;
    has_clusters_ = false;
    const auto first = std::ssize(candidates_);
    if (request_.problem.alignment == kMaxAlignment) {
      if (!request_.policy.search) {
        Add(*graph, prefix, CUDNN_HEUR_MODE_A, kShortRanking);
      }
      if (!HasEnough()) Add(*graph, prefix, CUDNN_HEUR_MODE_A, kLongRanking);
    }
    if (!has_clusters_ && FavoursClusters(request_)) {
      const auto own = std::ssize(candidates_);
      AddNamed(*graph, prefix,
               WithClusters(RankingOf(WithUsualFilter(request_.problem),
                                      compute_type, kLongRanking)));
      std::rotate(candidates_.begin() + first, candidates_.begin() + own,
                  candidates_.end());
    }
    // These only aim to work, and some take seconds. An epilogue of our own
    // always beats them.
    if ((usable_ == 0 || request_.wants_more_candidates) &&
        (!request_.problem.has_epilogue() || !request_.policy.solver.empty()))
      Add(*graph, prefix, CUDNN_HEUR_MODE_FALLBACK, kLongRanking);
    if (request_.policy.search && IsLarge() &&
        request_.problem.geometry.rank() == 1) {
      AddNamed(*graph, prefix,
               RankingOf(AsColumn(request_.problem), compute_type,
                         kShortRanking * 2));
    }
  }

  StatusOr<std::vector<Candidate>> Take() {
    if (!candidates_.empty()) return std::move(candidates_);
    return failure_.ok()
               ? Unsupported("cuDNN has no engine for it within the policy")
               : failure_;
  }

 private:
  bool IsLarge() const {
    return FloorMicroseconds(request_.problem) > kLargeMicroseconds;
  }

  int MostUsable() const {
    return IsLarge() ? kEnoughForLargeSearch : kEnoughForSearch;
  }

  // Empty if cuDNN does not take the stand-in.
  std::vector<RankedEngine> RankingOf(const ConvProblem& stand_in,
                                      DataType compute_type,
                                      int64_t length) const {
    const auto graph = DescribeGraph(stand_in, compute_type, request_.cudnn);
    if (!graph.ok()) return {};
    auto ranking = RankEngines(*graph, CUDNN_HEUR_MODE_A, length);
    return ranking.ok() ? std::move(*ranking) : std::vector<RankedEngine>();
  }

  std::vector<RankedEngine> WithClusters(
      std::vector<RankedEngine> ranking) const {
    std::erase_if(ranking, [](const RankedEngine& engine) {
      return !engine.setting.has_clusters() || engine.notes.compiles;
    });
    ranking.resize(std::min<size_t>(ranking.size(), request_.policy.search
                                                        ? kEnoughOfStandIn
                                                        : kEnoughForRule));
    return ranking;
  }

  // A stand-in only names them. They are configured for the problem itself.
  void AddNamed(const CudnnDescriptor& graph, const std::string& prefix,
                const std::vector<RankedEngine>& engines) {
    for (const RankedEngine& named : engines) {
      if (const auto engine = ConfigureEngine(graph, named.setting);
          engine.ok()) {
        Add({named.setting, engine->notes, engine->workspace_bytes}, prefix);
      }
    }
  }

  bool HasEnough() const {
    const bool many = request_.policy.search || request_.wants_more_candidates;
    return usable_ >= (many ? MostUsable() : kEnoughForRule);
  }

  void Add(const CudnnDescriptor& graph, const std::string& prefix,
           cudnnBackendHeurMode_t mode, int64_t length) {
    const auto engines = RankEngines(graph, mode, length);
    if (!engines.ok()) {
      failure_ = engines.status();
      return;
    }
    for (const RankedEngine& engine : *engines) {
      if (usable_ >= MostUsable()) return;
      Add(engine, prefix);
    }
  }

  void Add(const RankedEngine& engine, const std::string& prefix) {
    const bool hides_nan = MayHideNan(engine.notes, request_.problem);
    if (hides_nan && !IsWorthTesting(engine.notes, request_)) return;
    const bool needs_test =
        hides_nan || IsSometimesWrong(DenialOf(engine.setting.index,
                                               engine.notes, request_));
    if (needs_test && !request_.policy.search) return;
    const std::string config = StrCat(needs_test ? kTestedPrefix : "", prefix,
                                      ToString(engine.setting));
    if (!listed_.insert(config).second) return;
    const bool usable =
        CheckEngine(engine.setting.index, engine.notes, request_).ok() &&
        request_.policy.CheckWorkspace(engine.workspace_bytes).ok();
    usable_ += usable ? 1 : 0;
    has_clusters_ = has_clusters_ || (usable && engine.setting.has_clusters() &&
                                      !engine.notes.compiles);
    // A search lists the others too, so that Build can say what bars them.
    if (!usable && !request_.policy.search) return;
    candidates_.push_back(
        {.config = config,
         .extra_microseconds = ExtraMicroseconds(engine.notes, request_),
         .compiles = engine.notes.compiles,
         .least_microseconds = LeastMicroseconds(engine.notes, request_)});
  }

  const ConvRequest& request_;
  std::vector<Candidate> candidates_;
  std::set<std::string> listed_;
  int usable_ = 0;
  bool has_clusters_ = false;  // Whether a usable engine has.
  Status failure_;
};

class Execution {
 public:
  Execution(const ConvProblem& problem, CudnnDescriptor plan)
      : problem_(problem), plan_(std::move(plan)) {}

  Status operator()(const ConvBuffers& buffers, const ConvLaunch& launch) {
    // A net passes the same addresses on every run.
    if (!arguments_ || buffers != buffers_ || launch.workspace != workspace_) {
      PF_ASSIGN_OR_RETURN(
          arguments_, DescribeArguments(problem_, buffers, launch.workspace));
      buffers_ = buffers;
      workspace_ = launch.workspace;
    }
    PF_RETURN_IF_ERROR(PF_CUDNN(cudnnSetStream, launch.cudnn, launch.stream));
    return PF_CUDNN(cudnnBackendExecute, launch.cudnn, plan_.get(),
                    arguments_->get());
  }

 private:
  ConvProblem problem_;
  CudnnDescriptor plan_;
  std::optional<CudnnDescriptor> arguments_;
  ConvBuffers buffers_;
  std::byte* workspace_ = nullptr;
};

class CudnnEngines final : public ConvSolver {
 public:
  CudnnEngines()
      : ConvSolver("cudnn", Role::kKernel,
                   feature::kFloat64 | feature::kEpilogue) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.pass_count() != 1 || problem.has_bias_gradient()) {
      return Unsupported("it takes one convolution pass at a time");
    }
    if (!CanDescribe(problem.activation)) {
      return Unsupported("it does not fuse that activation");
    }
    if (problem.has_epilogue() && problem.alignment < kMaxAlignment) {
      return Unsupported("it fuses nothing for misaligned tensors");
    }
    PF_RETURN_IF_ERROR(CheckSafeToRank(request));
    const auto& axes = problem.geometry.axes;
    if (problem.dgrad() && problem.has_epilogue() &&
        axes[0].stride + axes[1].stride + axes[2].stride > 3) {
      return Unsupported("it fuses nothing into a strided data gradient");
    }
    return CheckCudnnPadding(problem.geometry, /*symmetric=*/false);
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    if (request.problem.has_epilogue() && !FusingPays(request.problem) &&
        !request.policy.search && request.policy.solver.empty()) {
      return Unsupported("the rule does not fuse this epilogue");
    }
    CandidateList list(request);
    if (request.policy.float16_compute) list.Add(DataType::kFloat16);
    list.Add(UsualComputeType(request.problem.type));
    return list.Take();
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    if (request.problem.has_epilogue() && !FusingPays(request.problem)) {
      return std::nullopt;
    }
    return CudnnWork(request);
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    const ConvProblem& problem = request.problem;
    std::string_view rest = config;
    const auto take = [&](std::string_view prefix) {
      const bool found = rest.starts_with(prefix);
      if (found) rest.remove_prefix(prefix.size());
      return found;
    };
    const bool tested = take(kTestedPrefix);
    const bool half = request.policy.float16_compute && take(kHalfPrefix);
    PF_ASSIGN_OR_RETURN(const EngineSetting setting,
                        ParseEngineSetting(std::string(rest)));
    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor graph,
        DescribeGraph(
            problem, half ? DataType::kFloat16 : UsualComputeType(problem.type),
            request.cudnn));
    PF_ASSIGN_OR_RETURN(const ConfiguredEngine engine,
                        ConfigureEngine(graph, setting));
    PF_RETURN_IF_ERROR(CheckEngine(setting.index, engine.notes, request));
    if (!tested && MayHideNan(engine.notes, problem)) {
      return Unsupported("the engine's activation may hide a NaN");
    }
    if (!tested &&
        IsSometimesWrong(DenialOf(setting.index, engine.notes, request))) {
      return Unsupported("the engine is inexact for some sizes");
    }
    // Checked early, since building the plan may compile code.
    PF_RETURN_IF_ERROR(request.policy.CheckWorkspace(engine.workspace_bytes));

    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor plan,
        CudnnDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
                 request.cudnn)
            .SetDescriptors(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                            {engine.config})
            .Finalize());
    PF_ASSIGN_OR_RETURN(const int64_t bytes,
                        plan.GetInt(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    return LibraryPlan(static_cast<size_t>(bytes), Execution(problem, plan));
  }
};

}  // namespace

const ConvSolver& CudnnEnginesSolver() {
  static const auto* const solver = new CudnnEngines;
  return *solver;
}

}  // namespace portafilter
