// The base of solvers whose plans cost next to nothing to make,
// so that one list of them answers every question.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_TILED_SOLVER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_TILED_SOLVER_H_

#include <string>
#include <string_view>
#include <vector>

#include "operators/conv/solver.h"

namespace portafilter {

struct NamedPlan {
  std::string config;
  ConvPlan plan;
};

class TiledSolver : public ConvSolver {
 public:
  TiledSolver(std::string_view name, Features features,
              bool uses_tensor_cores = true)
      : ConvSolver(name, Role::kKernel, features),
        uses_tensor_cores_(uses_tensor_cores) {}

  Status CheckClass(const ConvRequest& request) const final;
  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const final;
  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& inner) const final;

 private:
  // Most promising first, or why the problem is not of the solver's class. It
  // is a data pass or dW.
  virtual StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const = 0;

  StatusOr<std::vector<NamedPlan>> CheckAndListPlans(
      const ConvRequest& request) const;

  bool uses_tensor_cores_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_TILED_SOLVER_H_
