// Caffe2's NetDef, whose blobs may be overwritten, to and from a graph.
#ifndef PORTAFILTER_GRAPH_FORMATS_NETDEF_H_
#define PORTAFILTER_GRAPH_FORMATS_NETDEF_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/device.h"
#include "core/workspace.h"
#include "graph/graph.h"
#include "proto/net.pb.h"

namespace portafilter {

// Gives each write of a blob a value of its own. The value that a blob has
// before the operators run keeps its name; if it has none, its last one does.
class OperatorReader {
 public:
  // The graph must outlive it.
  explicit OperatorReader(Graph& graph) : graph_(graph) {}

  // The nodes of the net's operators, for the caller to place. A blob that they
  // read first is the graph's value of that name, or else a new input.
  StatusOr<std::vector<Node>> Read(const std::shared_ptr<const NetDef>& net);

  // What the blob holds after those operators.
  ValueId ValueOf(const std::string& blob);

 private:
  struct Blob {
    std::optional<ValueId> value;
    int writes_left = 0;
    bool is_new_input = false;
    bool is_pinned = false;
  };

  void Survey(const Node& node);
  ValueId Write(const std::string& name, bool accumulates);

  Graph& graph_;
  std::unordered_map<std::string, Blob> blobs_;
};

// The graph has no types or constants yet. Its outputs are those of OutputsOf.
// Names that it makes up avoid `taken`.
StatusOr<Graph> ImportNetDef(const Registry& registry, NetDef net,
                             const std::vector<std::string>& taken = {});

// Likewise for a net that is to run on `device`. It reports all that
// Net::Create would.
StatusOr<Graph> ImportNetDefToRun(const Registry& registry, NetDef net,
                                  Device device);

// Gives the inputs their data. Each is constant unless the net overwrites it or
// declares it. Most nets declare nothing, and their init nets leave
// placeholders for the images. There, one that starts a path of images is a
// variable too.
void AttachWeights(const std::shared_ptr<const Workspace>& weights,
                   Graph& graph);

// All of the net but its operators.
NetDef HeaderOf(NetDef& net);

// Appends the nodes' operators to `net`.
void ExportNodes(const Graph& graph, std::span<const Node> nodes, NetDef& net);

// `header` with the graph's operators and outputs.
NetDef ExportNetDef(const Graph& graph, NetDef header);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_NETDEF_H_
