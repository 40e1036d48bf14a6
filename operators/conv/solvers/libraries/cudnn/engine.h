// cuDNN's engines for a graph: listing them, naming them and building plans.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/cuda/cudnn_descriptor.h"
#include "core/status.h"

namespace portafilter {

// An engine and its knobs, which replay exactly with no heuristics query.
struct EngineSetting {
  // Of thread blocks. Those engines are new with Hopper.
  bool has_clusters() const {
    return knobs.contains(CUDNN_KNOB_TYPE_TILE_CGA_M);
  }

  int64_t index = 0;
  std::map<int, int64_t> knobs;  // By cudnnBackendKnobType_t.
};

// "e28/2=1/14=3".
std::string ToString(const EngineSetting& setting);
StatusOr<EngineSetting> ParseEngineSetting(const std::string& text);

// What cuDNN says of an engine's arithmetic and behaviour.
struct EngineNotes {
  bool has(cudnnBackendNumericalNote_t note) const;

  std::vector<cudnnBackendNumericalNote_t> numerical;
  bool compiles = false;
};

// Fails if that engine does not take the graph.
StatusOr<EngineNotes> NotesOfEngine(const CudnnDescriptor& graph,
                                    int64_t index);

struct RankedEngine {
  EngineSetting setting;
  EngineNotes notes;
  size_t workspace_bytes = 0;
};

// The first `most` of a heuristic's ranking. Nothing is timed.
StatusOr<std::vector<RankedEngine>> RankEngines(const CudnnDescriptor& graph,
                                                cudnnBackendHeurMode_t mode,
                                                int64_t most);

// An engine that cuDNN has accepted for a graph, short of building its plan.
struct ConfiguredEngine {
  CudnnDescriptor config;
  EngineNotes notes;
  size_t workspace_bytes = 0;
};

StatusOr<ConfiguredEngine> ConfigureEngine(const CudnnDescriptor& graph,
                                           const EngineSetting& setting);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_ENGINE_H_
