// Finds the fastest correct plan by verifying and timing the candidates.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_SEARCH_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_SEARCH_H_

#include <functional>
#include <map>
#include <string>

#include "core/status.h"
#include "operators/conv/selection/lab.h"
#include "operators/conv/selection/planner.h"
#include "operators/conv/selection/verdicts.h"

namespace portafilter {

// What became of one candidate, or of a solver that had none.
struct Verdict {
  ConvChoice choice;
  Status passed_over;  // OK if it was timed.
  double microseconds = 0;
  size_t workspace_bytes = 0;
};

// Hears of inner problems too.
using SearchObserver = std::function<void(const ConvRequest&, const Verdict&)>;

// The time that a search may take: more for larger problems, and at most two
// seconds for each convolution pass.
double SearchBudgetSeconds(const ConvProblem& problem);

// Names a request in caches and files.
std::string KeyOf(const ConvRequest& request);

// One search with its inner searches. Used by one thread, once.
class ConvSearch {
 public:
  // The winners of inner problems, by key. Later searches reuse them.
  using Winners = std::map<std::string, ConvChoice>;

  ConvSearch(const ConvPlanner& planner, ConvLab& lab, Verdicts& verdicts,
             Winners& winners, SearchObserver observer);

  StatusOr<ChosenPlan> Run(const ConvRequest& request);

  // Whether lack of memory kept a candidate out, so that another time another
  // one might win.
  bool ran_short_of_memory() const { return ran_short_of_memory_; }

 private:
  class Contest;

  double Now() { return lab_.Seconds() - excused_seconds_; }
  StatusOr<ChosenPlan> Decide(const ConvRequest& request, double seconds);
  StatusOr<ChosenPlan> DecideInner(const ConvRequest& request, double seconds);

  const ConvPlanner& planner_;
  ConvLab& lab_;
  Verdicts& verdicts_;
  Winners& winners_;
  SearchObserver observer_;
  double excused_seconds_ = 0;
  bool ran_short_of_memory_ = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_SEARCH_H_
