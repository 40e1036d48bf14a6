// Chooses a plan without timing anything, by the solvers' estimates.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_RULE_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_RULE_H_

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "core/status.h"
#include "operators/conv/selection/planner.h"

namespace portafilter {

// A best-first search. Listing cuDNN's engines takes milliseconds, and so does
// working through a rewrite's inner problems, so an option is looked into only
// once it heads the queue. One thread uses a Rule, for one choice.
class Rule {
 public:
  explicit Rule(const ConvPlanner& planner) : planner_(planner) {}

  StatusOr<ChosenPlan> Choose(const ConvRequest& request);

 private:
  struct Option {
    enum Stage {
      kUnlisted,  // It stands for all of the solver's candidates.
      kBounded,   // Its time is a lower bound: the inner problems are to come.
      kEstimated,
    };

    Stage stage;
    const ConvSolver* solver;
    std::string config;
  };
  // By microseconds, and then in the order of the solvers and candidates.
  using Queue = std::multimap<double, Option>;

  struct Ranking {
    ConvProblem problem;
    ConvPolicy policy;
    std::vector<Queue> tiers;
  };

  class InnerEstimates;

  std::vector<Queue>& TiersOf(const ConvRequest& request);
  static void Enter(const ConvSolver& solver, const ConvRequest& request,
                    Queue& queue);
  void SettleHead(const ConvRequest& request, Queue& queue);
  double Estimate(const ConvRequest& request);
  Status ExplainRefusal(const ConvRequest& request) const;

  const ConvPlanner& planner_;
  std::deque<Ranking> rankings_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_RULE_H_
