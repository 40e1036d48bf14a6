#include "operators/conv/solvers/libraries/cudnn/engine.h"

#include <algorithm>
#include <utility>

namespace portafilter {
namespace {

// Above the counts in the headers, as the loaded cuDNN may be a later one.
constexpr int64_t kMaxNotes = 32;
constexpr int64_t kMaxKnobs = 24;

StatusOr<EngineNotes> NotesOf(const CudnnDescriptor& engine) {
  EngineNotes notes;
  PF_ASSIGN_OR_RETURN(notes.numerical,
                      engine.GetArray<cudnnBackendNumericalNote_t>(
                          CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                          CUDNN_TYPE_NUMERICAL_NOTE, kMaxNotes));
  PF_ASSIGN_OR_RETURN(const auto behaviour,
                      engine.GetArray<cudnnBackendBehaviorNote_t>(
                          CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                          CUDNN_TYPE_BEHAVIOR_NOTE, kMaxNotes));
  notes.compiles = std::count(behaviour.begin(), behaviour.end(),
                              CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  return notes;
}

StatusOr<CudnnDescriptor> DescribeEngine(const CudnnDescriptor& graph,
                                         int64_t index) {
  return CudnnDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
      .SetDescriptors(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph})
      .SetInts(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index})
      .Finalize();
}

StatusOr<RankedEngine> ReadConfig(const CudnnDescriptor& config) {
  PF_ASSIGN_OR_RETURN(
      const auto engines,
      config.GetDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE,
                            CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return InternalError("an engine config has no engine");
  RankedEngine ranked;
  PF_ASSIGN_OR_RETURN(ranked.setting.index,
                      engines[0].GetInt(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  PF_ASSIGN_OR_RETURN(ranked.notes, NotesOf(engines[0]));
  PF_ASSIGN_OR_RETURN(ranked.workspace_bytes,
                      config.GetInt(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE));
  PF_ASSIGN_OR_RETURN(
      const auto knobs,
      config.GetDescriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                            CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMaxKnobs));
  for (const CudnnDescriptor& knob : knobs) {
    PF_ASSIGN_OR_RETURN(
        const int type,
        knob.Get<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE));
    PF_ASSIGN_OR_RETURN(ranked.setting.knobs[type],
                        knob.GetInt(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
  }
  return ranked;
}

}  // namespace

std::string ToString(const EngineSetting& setting) {
  std::string text = "e" + std::to_string(setting.index);
  for (const auto& [type, value] : setting.knobs) {
    text += "/" + std::to_string(type) + "=" + std::to_string(value);
  }
  return text;
}

StatusOr<EngineSetting> ParseEngineSetting(const std::string& text) {
  const std::vector<std::string> fields = StrSplit(text, '/');
  EngineSetting setting;
  if (!fields.empty())
    setting.index = ParseInt(fields[0].substr(1)).value_or(0);
  for (size_t i = 1; i < fields.size(); ++i) {
    const std::vector<std::string> pair = StrSplit(fields[i], '=');
    if (pair.size() != 2) continue;
    setting.knobs[static_cast<int>(ParseInt(pair[0]).value_or(0))] =
        ParseInt(pair[1]).value_or(0);
  }
  if (ToString(setting) == text) return setting;
  return InvalidArgument("'", text, "' names no cuDNN engine");
}

bool EngineNotes::has(cudnnBackendNumericalNote_t note) const {
  return std::find(numerical.begin(), numerical.end(), note) != numerical.end();
}

StatusOr<EngineNotes> NotesOfEngine(const CudnnDescriptor& graph,
                                    int64_t index) {
  PF_ASSIGN_OR_RETURN(const CudnnDescriptor engine,
                      DescribeEngine(graph, index));
  return NotesOf(engine);
}

StatusOr<std::vector<RankedEngine>> RankEngines(const CudnnDescriptor& graph,
                                                cudnnBackendHeurMode_t mode,
                                                int64_t most) {
  PF_ASSIGN_OR_RETURN(
      const CudnnDescriptor heuristic,
      CudnnDescriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .SetDescriptors(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
          .Finalize());
  PF_ASSIGN_OR_RETURN(
      const auto configs,
      heuristic.GetDescriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                               CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most));
  std::vector<RankedEngine> engines;
  Status failure;
  for (const CudnnDescriptor& config : configs) {
    // A ranking may hold a config that cuDNN itself then refuses.
    StatusOr<RankedEngine> engine = ReadConfig(config);
    failure = engine.status();
    if (engine.ok()) engines.push_back(*std::move(engine));
  }
  if (engines.empty() && !failure.ok()) return failure;
  return engines;
}

StatusOr<ConfiguredEngine> ConfigureEngine(const CudnnDescriptor& graph,
                                           const EngineSetting& setting) {
  PF_ASSIGN_OR_RETURN(const CudnnDescriptor engine,
                      DescribeEngine(graph, setting.index));
  std::vector<CudnnDescriptor> knobs;
  for (const auto& [type, value] : setting.knobs) {
    PF_ASSIGN_OR_RETURN(
        const CudnnDescriptor knob,
        CudnnDescriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
            .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, type)
            .SetInts(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {value})
            .Finalize());
    knobs.push_back(knob);
  }
  CudnnDescriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  config.SetDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, {engine});
  if (!knobs.empty()) {
    config.SetDescriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  }
  PF_RETURN_IF_ERROR(config.Finalize().status());
  PF_ASSIGN_OR_RETURN(const EngineNotes notes, NotesOf(engine));
  PF_ASSIGN_OR_RETURN(const int64_t bytes,
                      config.GetInt(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE));
  return ConfiguredEngine{config, notes, static_cast<size_t>(bytes)};
}

}  // namespace portafilter
