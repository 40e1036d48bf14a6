// The fixture of a BoxSolver's tests.
#ifndef PORTAFILTER_TESTS_SUPPORT_BOX_SOLVER_TEST_H_
#define PORTAFILTER_TESTS_SUPPORT_BOX_SOLVER_TEST_H_

#include <algorithm>
#include <string>
#include <vector>

#include "operators/conv/verify/exact_check.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {

template <typename Tiling>
class BoxSolverTest : public SolverTest, private InnerPlanner {
 protected:
  // The solver takes that problem wherever it runs at all.
  BoxSolverTest(const ConvSolver& solver, const char* usual_problem)
      : solver_(solver), usual_problem_(usual_problem) {}

  void SetUp() override {
    SolverTest::SetUp();
    if (IsSkipped()) return;
    const Status runs = Applies(usual_problem_);
    for (const char* lack : {"compute capability", "this build lacks"}) {
      if (runs.message().find(lack) != std::string::npos) GTEST_SKIP() << runs;
    }
    ASSERT_OK(runs);
  }

  Status Applies(const ConvProblem& problem) const {
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    return solver_.CheckApplicable(request);
  }
  Status Applies(const std::string& text) const {
    PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
    return Applies(problem);
  }

  // Compares every value on small integers, for one tiling in `step`. Few
  // blocks share the tiles, so that each goes round its ring.
  Status Verify(const ConvProblem& problem, int seed = 0, size_t step = 1) {
    PF_ASSIGN_OR_RETURN(ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    request.gpu.multiprocessors = 2 + seed % 3 * 3;
    PF_RETURN_IF_ERROR(solver_.CheckApplicable(request));
    PF_ASSIGN_OR_RETURN(ExactCheck check,
                        ExactCheck::Create({rig::MemoryDevice()}, request));
    const std::vector<Tiling> tilings = Rank(request);
    if (tilings.empty()) return InternalError("there is no tiling");
    for (size_t i = seed % std::min(step, tilings.size()); i < tilings.size();
         i += step) {
      const std::string name = tilings[i].Name();
      PF_ASSIGN_OR_RETURN(const ConvPlan plan,
                          solver_.Build(request, name, *this));
      PF_RETURN_IF_ERROR(check.Verify(plan).WithContext(name));
      Note(problem, tilings[i]);
    }
    return OkStatus();
  }

 private:
  virtual std::vector<Tiling> Rank(const ConvRequest& request) const = 0;
  // Is shown each tiling that has passed.
  virtual void Note(const ConvProblem& problem, const Tiling& tiling) = 0;

  StatusOr<ConvPlan> Plan(const ConvProblem& /*problem*/,
                          size_t /*reserved*/) final {
    return InternalError("a kernel has no inner problem");
  }

  const ConvSolver& solver_;
  const char* usual_problem_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_BOX_SOLVER_TEST_H_
