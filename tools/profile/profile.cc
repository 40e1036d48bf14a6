#include "tools/profile/profile.h"

#include <map>
#include <utility>

#include "graph/predictor.h"
#include "graph/runtime/timing.h"
#include "operators/conv/floor.h"
#include "tools/bench/gpu_tasks.h"

namespace portafilter {
namespace {

StatusOr<OperatorProfile> Describe(const Registry& registry, const Step& step,
                                   Device device) {
  const OperatorDef& def = step.instance->def();
  OperatorProfile row = {.type = def.type(), .name = LabelOf(step)};
  for (const TensorSpecs* specs : {&step.input_specs, &step.output_specs}) {
    for (const TensorSpec& spec : *specs) {
      row.floor_microseconds += MicrosecondsToMove(
          static_cast<double>(NumElements(spec.shape) * SizeOf(spec.type)));
    }
  }

  NetDef alone;
  *alone.add_op() = def;
  std::map<std::string, TensorSpec> inputs;
  for (int i = 0; i < def.input_size(); ++i) {
    inputs[def.input(i)] = step.input_specs[i];
  }
  const auto convolutions = TasksOfNet(registry, alone, inputs);
  if (!convolutions.ok()) return row;
  const ConvTask& task = convolutions->front();
  row.problem = ToString(task.problem);
  row.floor_microseconds = FloorMicroseconds(task.problem);
  if (device.is_cpu()) return row;
  PF_ASSIGN_OR_RETURN(const Selection selection, SelectForTask(device, task));
  row.solver = StrCat(selection.choice);
  row.workspace_bytes = selection.plan.workspace_bytes;
  return row;
}

}  // namespace

StatusOr<NetProfile> ProfileNet(const Registry& registry, Predictor& predictor,
                                Device device) {
  Session& session = predictor.session();
  PF_ASSIGN_OR_RETURN(const SessionTimes times,
                      TimeSession(session, [&] { return predictor.Run(); }));
  NetProfile profile = {.device = device,
                        .microseconds = times.whole,
                        .replayed_operators = times.replayed_operators,
                        .activation_bytes = session.activation_bytes()};
  for (const Step* step : session.steps()) {
    PF_ASSIGN_OR_RETURN(OperatorProfile row, Describe(registry, *step, device));
    row.microseconds = times.steps[profile.operators.size()];
    profile.operators.push_back(std::move(row));
  }
  return profile;
}

}  // namespace portafilter
