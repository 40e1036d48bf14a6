// Tests one solver against the float64 reference. The same test runs on a GPU
// or in the emulator, by which rig it is linked with: see pf_solver_test.
#ifndef PORTAFILTER_TESTS_SUPPORT_SOLVER_RIG_H_
#define PORTAFILTER_TESTS_SUPPORT_SOLVER_RIG_H_

#include <functional>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "operators/conv/solver.h"
#include "tests/support/conv_reference.h"

namespace portafilter {

// What the two rigs each define.
namespace rig {

// Skips the test if the rig cannot run.
void Require();
bool IsEmulated();
Device MemoryDevice();
// `bytes` is a multiple of 16. The memory is aligned to its largest power of
// two up to 256, and the emulator faults at once past its end.
StatusOr<std::shared_ptr<void>> Allocate(size_t bytes);
StatusOr<ConvRequest> MakeRequest(const ConvProblem& problem,
                                  const ConvPolicy& policy);
// For the inner problems of a rewrite.
StatusOr<ConvPlan> PlanInner(const ConvRequest& request);

}  // namespace rig

// No workspace limit, and the same bits on every run.
ConvPolicy RigPolicy();

// Runs a plan on random inputs, with NaN in its results and its workspace
// beforehand, and checks every value and the bytes around them. Then checks
// that a NaN in the first sample reaches what depends on it, and no other
// sample.
testing::AssertionResult ComputesCorrectly(const ConvRequest& request,
                                           const ConvPlan& plan, uint64_t seed);

class SolverTest : public testing::Test {
 protected:
  void SetUp() override { rig::Require(); }

  // Checks every candidate. The solver must take the problem. A kernel must
  // also round to TF32, and keep a NaN to what depends on it unless the manual
  // says otherwise.
  static testing::AssertionResult Solves(
      const ConvSolver& solver, const std::string& problem,
      const ConvPolicy& policy = RigPolicy());

  // Draws problems until the solver has taken `count`, and checks them. A GPU
  // checks four times as many.
  static void CheckRandomProblems(
      const ConvSolver& solver, int count,
      const std::function<ConvProblem(Random&)>& draw,
      const ConvPolicy& policy = RigPolicy());
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_SOLVER_RIG_H_
