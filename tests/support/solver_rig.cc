#include "tests/support/solver_rig.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "core/tensor.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr unsigned char kPoison = 0xff;

// A tensor or a workspace inside poisoned memory, at exactly its alignment.
class Placed {
 public:
  static StatusOr<Placed> Create(size_t bytes, size_t alignment) {
    // On a GPU a band follows too. In the emulator a page that faults does.
    constexpr size_t kBand = 1024;
    Placed placed;
    placed.bytes_ = bytes;
    placed.offset_ = kBand + (alignment < kMaxAlignment ? alignment : 0);
    placed.total_ = RoundUp(placed.offset_ + bytes,
                            std::max<size_t>(alignment, kMaxAlignment)) +
                    (rig::IsEmulated() ? 0 : kBand);
    PF_ASSIGN_OR_RETURN(placed.memory_, rig::Allocate(placed.total_));
    PF_RETURN_IF_ERROR(Runtime().FillBytes(placed.memory_.get(), kPoison,
                                           placed.total_, nullptr));
    return placed;
  }

  std::byte* data() const {
    return static_cast<std::byte*>(memory_.get()) + offset_;
  }

  Status Write(DataType type, const Values& values) const {
    PF_ASSIGN_OR_RETURN(const Tensor host,
                        Tensor::FromValues(type, {std::ssize(values)}, values));
    return Runtime().Copy(data(), host.data(), host.bytes(), nullptr);
  }

  // Fails if the bytes around the contents have changed.
  StatusOr<Values> Read(DataType type) const {
    std::vector<unsigned char> host(total_);
    PF_RETURN_IF_ERROR(
        Runtime().Copy(host.data(), memory_.get(), total_, nullptr));
    PF_RETURN_IF_ERROR(Runtime().Synchronize(nullptr));
    unsigned char* contents = host.data() + offset_;
    if (std::count(host.data(), contents, kPoison) +
            std::count(contents + bytes_, host.data() + total_, kPoison) !=
        static_cast<int64_t>(total_ - bytes_)) {
      return InternalError("bytes out of bounds were written");
    }
    PF_ASSIGN_OR_RETURN(
        const Tensor tensor,
        Tensor::Borrow(contents, type,
                       {static_cast<int64_t>(bytes_ / SizeOf(type))},
                       Device::Cpu()));
    return tensor.ToValues();
  }

 private:
  static const DeviceRuntime& Runtime() {
    return RuntimeOf(rig::MemoryDevice());
  }

  std::shared_ptr<void> memory_;
  size_t offset_ = 0;
  size_t bytes_ = 0;
  size_t total_ = 0;
};

// Inputs with the results that they should give.
struct Case {
  ConvInputs inputs;
  ExpectedResults expected;
  bool has_nan = false;
  double tolerance = 0;  // Zero for the type's usual one.
};

// Those that docs/tuning.md marks, which multiply by padded zeros, and those
// that leave the convolution to any other solver.
bool MaySpreadNan(const ConvSolver& solver) {
  constexpr std::string_view kMarked[] = {
      "depthwise_line", "depthwise_strip", "depthwise_band", "depthwise_long",
      "narrow_groups",  "few_channels",    "warpgroup",      "halo",
      "halo_dw",        "halo_groups",     "strided_signal"};
  return std::ranges::count(kMarked, solver.name()) > 0 ||
         (solver.role() != ConvSolver::Role::kKernel &&
          solver.role() != ConvSolver::Role::kLastResort);
}

// Rounding to TF32 moves these values by 2^-16, and truncating by 2^-11.
Case JustBelowOne(const ConvProblem& problem, ConvInputs inputs) {
  for (Values* values : {&inputs.x, &inputs.w, &inputs.y}) {
    std::ranges::fill(*values, 1 - 0x1p-16);
  }
  return {inputs, ReferenceResults(problem, inputs), false, 0x1p-14};
}

std::vector<Case> MakeCases(const ConvProblem& problem, uint64_t seed) {
  Random random(seed);
  ConvInputs inputs = RandomInputs(problem, random);
  std::vector<Case> cases = {{inputs, ReferenceResults(problem, inputs)}};
  if (problem.geometry.empty() || (rig::IsEmulated() && seed % 2 == 1)) {
    return cases;
  }
  for (Values* side : {&inputs.x, &inputs.y}) {
    // The last value lies next to the second sample.
    const int64_t last = std::ssize(*side) / problem.geometry.batch - 1;
    (*side)[random.OneIn(2) ? last : random.Between(0, last)] = NAN;
  }
  cases.push_back({inputs, ReferenceResults(problem, inputs), true});
  return cases;
}

// The output, dW and db.
StatusOr<std::vector<Values>> RunPlan(const ConvRequest& request,
                                      const ConvPlan& plan, const Case& test,
                                      bool packs_first = false) {
  const ConvProblem& problem = request.problem;
  const ConvInputs& in = test.inputs;
  const Values none;
  const std::pair<const Values*, size_t> tensors[] = {
      {&in.x, in.x.size()},
      {&in.w, in.w.size()},
      {&in.y, in.y.size()},
      {&in.bias, in.bias.size()},
      {&in.residual, in.residual.size()},
      {&none, test.expected.out.values.size()},
      {&in.dw, test.expected.dw.values.size()},
      {&in.db, test.expected.db.values.size()}};
  std::vector<Placed> placed;
  for (const auto& [values, size] : tensors) {
    PF_ASSIGN_OR_RETURN(
        Placed tensor,
        Placed::Create(size * SizeOf(problem.type), problem.alignment));
    PF_RETURN_IF_ERROR(tensor.Write(problem.type, *values));
    placed.push_back(std::move(tensor));
  }
  PF_ASSIGN_OR_RETURN(
      const Placed workspace,
      Placed::Create(plan.workspace_bytes, kWorkspaceAlignment));
  const ConvBuffers buffers = {
      placed[0].data(), placed[1].data(), placed[2].data(), placed[3].data(),
      placed[4].data(), placed[5].data(), placed[6].data(), placed[7].data()};
  PF_ASSIGN_OR_RETURN(const Placed packed,
                      Placed::Create(plan.packed_bytes, kWorkspaceAlignment));
  if (packs_first) {
    PF_RETURN_IF_ERROR(plan.pack(buffers, packed.data(), nullptr));
    // The plan has no more use for the filter itself.
    PF_RETURN_IF_ERROR(placed[1].Write(problem.type, Values(in.w.size(), NAN)));
  }
  PF_RETURN_IF_ERROR(
      plan.run(buffers, {nullptr, request.cudnn, workspace.data(),
                         packs_first ? packed.data() : nullptr}));
  PF_RETURN_IF_ERROR(
      packed.Read(DataType::kUint8).status().WithContext("the packed filter"));
  PF_RETURN_IF_ERROR(
      workspace.Read(DataType::kUint8).status().WithContext("the workspace"));
  std::vector<Values> results;
  for (size_t i = 5; i < placed.size(); ++i) {
    PF_ASSIGN_OR_RETURN(Values values, placed[i].Read(problem.type));
    results.push_back(std::move(values));
  }
  return results;
}

Status CheckCase(const ConvRequest& request, const ConvPlan& plan,
                 const Case& test, bool may_spread_nan) {
  const ConvProblem& problem = request.problem;
  // This case also packs the filter beforehand, as if it were constant.
  PF_ASSIGN_OR_RETURN(const auto results,
                      RunPlan(request, plan, test, plan.pack && test.has_nan));
  const std::pair<const char*, const Expected*> expected[] = {
      {"the output", &test.expected.out},
      {"dW", &test.expected.dw},
      {"db", &test.expected.db}};
  for (size_t i = 0; i < results.size(); ++i) {
    // A NaN may spread within its sample and within dW. db has no products, so
    // it is spared both that and TF32.
    const bool is_db = i == 2;
    size_t spread =
        test.has_nan && may_spread_nan && !is_db ? results[i].size() : 0;
    if (spread > 0 && i == 0) spread /= problem.geometry.batch;
    const auto matches =
        Matches(results[i], *expected[i].second,
                test.tolerance > 0
                    ? test.tolerance
                    : ConvTolerance(problem.type,
                                    request.policy.tensor_cores && !is_db),
                spread);
    if (!matches) {
      return InternalError(test.has_nan ? "with a NaN in the input, " : "",
                           expected[i].first, ": ", matches.message());
    }
  }
  if (request.policy.deterministic && !test.has_nan && !rig::IsEmulated()) {
    PF_ASSIGN_OR_RETURN(const auto again,
                        RunPlan(request, plan, test, plan.pack != nullptr));
    if (again != results) return InternalError("a second run gave other bits");
  }
  return OkStatus();
}

class RigInnerPlanner final : public InnerPlanner {
 public:
  explicit RigInnerPlanner(ConvRequest request)
      : request_(std::move(request)) {}

  StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                          size_t /*reserved*/) override {
    request_.problem = problem;
    request_.policy.solver.clear();
    return rig::PlanInner(request_);
  }

 private:
  ConvRequest request_;
};

Status CheckCandidates(const ConvSolver& solver, const ConvRequest& request,
                       uint64_t seed) {
  PF_RETURN_IF_ERROR(solver.CheckApplicable(request));
  PF_ASSIGN_OR_RETURN(const auto candidates, solver.Candidates(request));
  if (candidates.empty()) return InternalError("there is no candidate");
  std::vector<Case> cases = MakeCases(request.problem, seed);
  if (solver.role() == ConvSolver::Role::kKernel &&
      request.problem.type == DataType::kFloat32 &&
      IsClamp(request.problem.activation)) {
    cases.push_back(JustBelowOne(request.problem, cases.front().inputs));
  }
  for (const Candidate& candidate : candidates) {
    RigInnerPlanner inner(request);
    const auto plan = solver.Build(request, candidate.config, inner);
    for (const Case& test : cases) {
      PF_RETURN_IF_ERROR(
          (plan.ok() ? CheckCase(request, *plan, test, MaySpreadNan(solver))
                     : plan.status())
              .WithContext(solver.name(), ":", candidate.config));
    }
  }
  return OkStatus();
}

}  // namespace

ConvPolicy RigPolicy() {
  return {.deterministic = true, .workspace_limit = kNoLimit};
}

testing::AssertionResult ComputesCorrectly(const ConvRequest& request,
                                           const ConvPlan& plan,
                                           uint64_t seed) {
  for (const Case& test : MakeCases(request.problem, seed)) {
    const Status status =
        CheckCase(request, plan, test, /*may_spread_nan=*/true);
    if (!status.ok()) return IsOk(status.WithContext(request.problem));
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult SolverTest::Solves(const ConvSolver& solver,
                                            const std::string& problem,
                                            const ConvPolicy& policy) {
  const auto check = [&]() -> Status {
    PF_ASSIGN_OR_RETURN(const ConvProblem parsed, ParseProblem(problem));
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        rig::MakeRequest(parsed, policy));
    return CheckCandidates(solver, request, 0);
  };
  return IsOk(check());
}

void SolverTest::CheckRandomProblems(
    const ConvSolver& solver, int count,
    const std::function<ConvProblem(Random&)>& draw, const ConvPolicy& policy) {
  constexpr int kMaxFailures = 5;
  if (!rig::IsEmulated()) count *= 4;
  if (const char* asked = std::getenv("PORTAFILTER_SOLVER_PROBLEMS")) {
    count = static_cast<int>(ParseInt(asked).value_or(count));
  }
  int taken = 0;
  int failures = 0;
  for (int seed = 0; taken < count && failures < kMaxFailures; ++seed) {
    ASSERT_LT(seed, 200 * count) << "the solver takes too few of the problems";
    Random random(seed);
    ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                         rig::MakeRequest(draw(random), policy));
    if (!solver.CheckApplicable(request).ok()) continue;
    const Status status = CheckCandidates(solver, request, taken++);
    EXPECT_OK(status) << request.problem;
    failures += status.ok() ? 0 : 1;
  }
}

}  // namespace portafilter
