// The convolutions that `bench`, `tune` and `explain` work on.
#ifndef PORTAFILTER_TOOLS_BENCH_CONV_TASK_H_
#define PORTAFILTER_TOOLS_BENCH_CONV_TASK_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/registry.h"
#include "core/schema.h"
#include "core/status.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

namespace portafilter {

class NetDef;
class OperatorDef;

struct ConvTask {
  std::string name;
  std::string pass;  // "fwd" or "bwd".
  bool transposed = false;
  ConvProblem problem;
  ConvPolicy policy;
  // The operator that poses the problem, if there is one, and its inputs.
  std::shared_ptr<const OperatorDef> def;
  TensorSpecs inputs;
};

// One for each convolution operator, exactly as the operator would pose it,
// given the specs of the net's inputs. Nothing runs.
StatusOr<std::vector<ConvTask>> TasksOfNet(
    const Registry& registry, const NetDef& net,
    std::map<std::string, TensorSpec> blobs);

// A forward and a backward task for each row of a layer list whose name or
// family holds `only`. They search and have no workspace limit, unless
// `op_args` says otherwise.
StatusOr<std::vector<ConvTask>> TasksOfLayers(const Registry& registry,
                                              std::string_view csv,
                                              const std::string& only,
                                              const std::string& op_args);

// A problem as the log prints it, with a layer's policy.
StatusOr<ConvTask> TaskOfProblem(const Registry& registry,
                                 const std::string& problem,
                                 const std::string& op_args);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_BENCH_CONV_TASK_H_
