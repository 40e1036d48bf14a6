#include "graph/node.h"

#include <algorithm>
#include <numeric>

namespace portafilter {
namespace {

// Which of `count` blobs are at the `listed` ports. The last port may repeat.
std::vector<size_t> BlobsAt(const std::vector<int>& listed, size_t ports,
                            size_t count) {
  std::vector<size_t> indexes;
  for (size_t i = 0; i < count; ++i) {
    const auto port = static_cast<int>(std::min(i, ports - 1));
    if (std::count(listed.begin(), listed.end(), port) > 0) {
      indexes.push_back(i);
    }
  }
  return indexes;
}

}  // namespace

bool Node::ReadsElements(size_t input) const {
  return std::ranges::count(traits.outline_inputs, static_cast<int>(input)) ==
         0;
}

bool Node::Accumulates(size_t output) const {
  return schema->accumulates &&
         schema->accumulates(args, static_cast<int>(output));
}

std::vector<size_t> Node::ImageInputs() const {
  if (traits.layout != LayoutRule::kElementwise &&
      traits.layout != LayoutRule::kBroadcast) {
    return BlobsAt(traits.image_inputs, schema->inputs.size(), inputs.size());
  }
  std::vector<size_t> all(inputs.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<size_t> Node::ImageOutputs() const {
  return BlobsAt(traits.image_outputs, schema->outputs.size(), outputs.size());
}

bool Node::IsChannelsFirst() const {
  return ToLower(args.String("order")) == "nchw";
}

bool Node::HasActivation() const {
  return ToLower(args.String("activation")) != "identity";
}

}  // namespace portafilter
