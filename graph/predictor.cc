#include "graph/predictor.h"

#include <map>
#include <utility>

#include "graph/formats/netdef.h"
#include "graph/runtime/session.h"

namespace portafilter {

struct Predictor::State {
  std::shared_ptr<const Workspace> weights;
  Session session;
};

StatusOr<Predictor> Predictor::Create(const Registry& registry, NetDef net,
                                      Workspace weights,
                                      const PredictorOptions& options) {
  return CatchExceptions([&]() -> StatusOr<Predictor> {
    PF_ASSIGN_OR_RETURN(Graph graph, ImportNetDefToRun(registry, std::move(net),
                                                       options.device));
    // No other session shares them, so the net writes them where they lie.
    std::map<std::string, Tensor> written;
    for (ValueId id = 0; id < graph.num_values(); ++id) {
      const Value& value = graph.value(id);
      if ((value.is_input ? value.IsPinned() : value.is_output) &&
          weights.Has(value.blob()) &&
          weights.GetOrCreate(value.blob()).device() == options.device) {
        written[value.blob()] =
            std::exchange(weights.GetOrCreate(value.blob()), {});
      }
    }
    auto shared = std::make_shared<const Workspace>(std::move(weights));
    AttachWeights(shared, graph);

    SessionOptions replay;
    if (options.cuda_graph && !options.device.is_cpu()) {
      replay.recorder.emplace();
    }
    std::unique_ptr<State> state(
        new State{std::move(shared),
                  Session(std::make_shared<const CompiledNet>(
                              std::move(graph), options.device, options.passes),
                          std::move(replay))});
    for (auto& [blob, tensor] : written) {
      PF_RETURN_IF_ERROR(state->session.Bind(blob, std::move(tensor)));
    }
    return Predictor(std::move(state));
  });
}

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Status Predictor::Feed(const std::string& blob, const Tensor& value,
                       Stream stream) {
  return CatchExceptions([&] { return session().Feed(blob, value, stream); });
}

Status Predictor::Bind(const std::string& blob, Tensor tensor) {
  return CatchExceptions(
      [&] { return session().Bind(blob, std::move(tensor)); });
}

Status Predictor::Run(Stream stream) { return session().Run({stream}); }

StatusOr<const Tensor*> Predictor::Get(const std::string& blob) const {
  return CatchExceptions([&]() -> StatusOr<const Tensor*> {
    if (const Tensor* held = state_->session.Find(blob)) return held;
    const Graph& graph = state_->session.net().graph();
    if (const auto id = graph.Find(blob);
        id && !graph.value(*id).is_input && !graph.value(*id).is_output) {
      return NotFound("blob '", blob,
                      "' is not kept; add it to the net's external_output");
    }
    return state_->weights->Get(blob);
  });
}

Session& Predictor::session() { return state_->session; }

}  // namespace portafilter
