// Times a session in its steady state: each operator, and the whole.
#ifndef PORTAFILTER_GRAPH_RUNTIME_TIMING_H_
#define PORTAFILTER_GRAPH_RUNTIME_TIMING_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "core/status.h"
#include "graph/runtime/session.h"

namespace portafilter {

// Medians, in microseconds.
struct SessionTimes {
  double whole = 0;
  std::vector<double> steps;
  size_t replayed_operators = 0;  // Of a whole run.
};

// `run_once` runs the session on the default stream, as its caller would.
StatusOr<SessionTimes> TimeSession(Session& session,
                                   const std::function<Status()>& run_once);

// The operator's name, or else its first output's.
std::string LabelOf(const Step& step);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_RUNTIME_TIMING_H_
