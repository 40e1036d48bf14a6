#include "operators/conv/verify/exact_check.h"

#include <functional>
#include <string>
#include <utility>

#include "core/tensor.h"
#include "operators/conv/selection/selector.h"
#include "operators/conv/solvers/kernels/direct.h"
#include "tests/support/log_capture.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

const DeviceRuntime& Runtime() { return RuntimeOf(rig::MemoryDevice()); }

ConvPlan Direct(const ConvProblem& problem) {
  return ConvPlanner({&DirectSolver()}).ByRule({problem})->plan;
}

// Changes the `count` values from `first` on of a tensor, on the host.
Status Change(DataType type, void* tensor, int64_t first, int64_t count,
              const std::function<double(double)>& change) {
  std::byte* const start =
      static_cast<std::byte*>(tensor) + first * SizeOf(type);
  PF_ASSIGN_OR_RETURN(const Tensor view, Tensor::Borrow(start, type, {count},
                                                        rig::MemoryDevice()));
  PF_ASSIGN_OR_RETURN(Values values, view.ToValues());
  for (double& value : values) value = change(value);
  PF_ASSIGN_OR_RETURN(const Tensor changed,
                      Tensor::FromValues(type, {count}, values));
  PF_RETURN_IF_ERROR(
      Runtime().Copy(start, changed.data(), changed.bytes(), nullptr));
  return Runtime().Synchronize(nullptr);
}

// The right plan, and then `spoil`.
ConvPlan Spoiled(const ConvProblem& problem,
                 const std::function<Status(const ConvBuffers&)>& spoil) {
  return {0, [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
            PF_RETURN_IF_ERROR(Direct(problem).run(buffers, launch));
            return spoil(buffers);
          }};
}

Status Verify(const ConvProblem& problem, const ConvPlan& plan,
              const ConvPolicy& policy = {}) {
  PF_ASSIGN_OR_RETURN(
      ExactCheck check,
      ExactCheck::Create({rig::MemoryDevice()}, {problem, policy}));
  return check.Verify(plan);
}

ConvProblem Small(const std::string& passes_and_type) {
  return *ParseProblem(passes_and_type +
                       " nhwc n3 c10 k12 g2 i9x7 o5x4 f3x3 s2x2 p1x1");
}

class ExactCheckTest : public SolverTest {};

TEST_F(ExactCheckTest, AcceptsRightPlans) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 60 : 400); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomProblem(random);
    EXPECT_OK(Verify(problem, Direct(problem))) << problem;
  }
}

TEST_F(ExactCheckTest, FindsAnyOneValueThatIsOffByItsLastBits) {
  for (const DataType type : kFloatTypes) {
    ConvProblem problem = Small("dgrad+wgrad+sum_y f32");
    problem.type = type;
    const std::tuple<void * ConvBuffers::*, int64_t, const char*> results[] = {
        {&ConvBuffers::out, problem.geometry.x_size(), "the output"},
        {&ConvBuffers::dw, problem.geometry.w_size(), "dW"},
        {&ConvBuffers::db, problem.geometry.filters, "db"}};
    for (const auto& [result, size, name] : results) {
      for (const int64_t index : {int64_t{0}, size / 3, size - 1}) {
        const auto nudge = [&, result = result](const ConvBuffers& buffers) {
          return Change(type, buffers.*result, index, 1, [&](double value) {
            return value == 0 ? 1 : value * (1 + 2 * UnitRoundoff(type));
          });
        };
        EXPECT_ERROR(Verify(problem, Spoiled(problem, nudge)),
                     StrCat("value ", index, " of ", name))
            << type;
      }
    }
  }
}

TEST_F(ExactCheckTest, SeesWhatAReluWouldHide) {
  const ConvProblem problem = Small("fprop+bias+relu f32");
  // Each of these values is negative in one of the rounds.
  for (int index = 0; index < 8; ++index) {
    const auto zero = [&](const ConvBuffers& buffers) {
      return Change(problem.type, buffers.out, index, 1,
                    [](double value) { return std::isnan(value) ? value : 0; });
    };
    EXPECT_ERROR(Verify(problem, Spoiled(problem, zero)),
                 StrCat("value ", index, " of"));
  }
  const auto hide_nan = [&](const ConvBuffers& buffers) {
    return Change(problem.type, buffers.out, 5, 1,
                  [](double value) { return std::isnan(value) ? 0 : value; });
  };
  EXPECT_ERROR(Verify(problem, Spoiled(problem, hide_nan)), "hides a NaN");
}

TEST_F(ExactCheckTest, HoldsInexactActivationsToATightTolerance) {
  for (const char* activation :
       {"sigmoid", "tanh", "silu", "softmax", "logsoftmax"}) {
    const ConvProblem problem =
        Small(StrCat("fprop+bias+", activation, " f32"));
    const auto drift = [&](const ConvBuffers& buffers) {
      return Change(problem.type, buffers.out, 0, 12,
                    [](double value) { return value * 1.0002; });
    };
    EXPECT_ERROR(Verify(problem, Spoiled(problem, drift)), "of the output")
        << activation;
  }
}

TEST_F(ExactCheckTest, ShowsASumKeptIn16Bits) {
  for (const char* type : {"f16", "bf16"}) {
    const ConvProblem problem =
        *ParseProblem(StrCat("wgrad ", type, " nhwc n2 c16 k16 i300 o300"));
    // Each sample is a part, and they add up in dW itself.
    const ConvPlan in_two_parts = {
        0, [&](ConvBuffers buffers, const ConvLaunch& launch) {
          ConvProblem part = problem;
          part.geometry.batch = 1;
          PF_RETURN_IF_ERROR(Direct(part).run(buffers, launch));
          part.accumulate = true;
          buffers.x =
              static_cast<const Half*>(buffers.x) + part.geometry.x_size();
          buffers.y =
              static_cast<const Half*>(buffers.y) + part.geometry.y_size();
          return Direct(part).run(buffers, launch);
        }};
    EXPECT_ERROR(Verify(problem, in_two_parts), "of dW") << type;
    if (problem.type == DataType::kFloat16) {
      EXPECT_OK(Verify(problem, in_two_parts, {.float16_compute = true}));
    }
  }
}

TEST_F(ExactCheckTest, ShowsABiasThatIsRoundedToTf32) {
  const ConvProblem problem = Small("fprop+bias f32");
  const ConvPlan plan = {
      0, [&](const ConvBuffers& buffers, const ConvLaunch& launch) {
        PF_RETURN_IF_ERROR(Change(problem.type, const_cast<void*>(buffers.bias),
                                  0, 12, [](double value) {
                                    return static_cast<float>(
                                        Half(static_cast<float>(value)));
                                  }));
        return Direct(problem).run(buffers, launch);
      }};
  EXPECT_ERROR(Verify(problem, plan), "of the output");
}

// Right but for one element, and the rule's favourite.
class PlantedSolver final : public SingleCandidateSolver {
 public:
  PlantedSolver()
      : SingleCandidateSolver("planted", Role::kKernel, feature::kPlain) {}

  Status CheckClass(const ConvRequest& /*request*/) const override {
    return OkStatus();
  }
  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& /*inner*/) const override {
    return Spoiled(request.problem,
                   [type = request.problem.type](const ConvBuffers& buffers) {
                     return Change(type, buffers.out, 417, 1,
                                   [](double value) { return value + 1; });
                   });
  }
};

class CheckingLab final : public ConvLab {
 public:
  StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& request) override {
    PF_ASSIGN_OR_RETURN(ExactCheck check,
                        ExactCheck::Create({rig::MemoryDevice()}, request));
    ++trials;
    return std::make_unique<Trial>(std::move(check));
  }
  double Seconds() override { return 0; }

  int trials = 0;

 private:
  struct Trial final : ConvTrial {
    explicit Trial(ExactCheck check) : check(std::move(check)) {}
    Status Verify(const ConvPlan& plan) override { return check.Verify(plan); }
    StatusOr<double> Microseconds(const ConvPlan& /*plan*/,
                                  int /*runs*/) override {
      return 1;
    }

    ExactCheck check;
  };
};

TEST_F(ExactCheckTest, ASolverThatIsWrongInOneElementNeverRuns) {
  const PlantedSolver planted;
  for (const bool search : {false, true}) {
    ConvSelector selector({&planted, &DirectSolver()}, "");
    const ConvRequest request = {
        Small(search ? "fprop+bias bf16" : "fprop+bias f16"),
        {.search = search}};
    CheckingLab lab;
    LogCapture log;
    EXPECT_EQ(selector.Select(request, lab)->choice.solver, "direct");
    const int trials = lab.trials;
    EXPECT_EQ(selector.Select(request, lab)->choice.solver, "direct");
    EXPECT_EQ(lab.trials, trials);
    EXPECT_EQ(log.Count(StrCat(
                  "dropped planted for ", request.problem,
                  ", since it failed its check: value 417 of the output")),
              1);
  }
}

}  // namespace
}  // namespace portafilter
