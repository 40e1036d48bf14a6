#include "hosts/onnxruntime/partition.h"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "hosts/onnxruntime/model_writer.h"
#include "hosts/onnxruntime/support.h"

namespace portafilter::ort {
namespace {

struct Placement {
  bool is_ours = false;
  // Never falls along a path, and rises where one comes back to us. So the
  // nodes of a level can run together.
  int level = 0;
  size_t leader = 0;  // Towards the first node of its region.
};

size_t LeaderOf(size_t node, std::vector<Placement>& placed) {
  while (placed[node].leader != node) {
    node = placed[node].leader = placed[placed[node].leader].leader;
  }
  return node;
}

std::vector<size_t> ProducersOf(
    const Ort::ConstNode& node,
    const std::unordered_map<std::string, size_t>& makers) {
  std::vector<size_t> producers;
  for (const Values& reads : {node.GetInputs(), node.GetImplicitInputs()}) {
    for (const auto& value : Present(reads)) {
      const auto maker = makers.find(value.GetName());
      if (maker != makers.end()) producers.push_back(maker->second);
    }
  }
  return producers;
}

}  // namespace

std::vector<Nodes> FindRegions(
    const Nodes& nodes,
    const std::function<bool(const Ort::ConstNode&)>& is_ours) {
  std::vector<Placement> placed;
  std::unordered_map<std::string, size_t> makers;
  std::map<int, size_t> level_bytes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Placement& node = placed.emplace_back(
        Placement{.is_ours = is_ours(nodes[i]), .leader = i});
    const std::vector<size_t> producers = ProducersOf(nodes[i], makers);
    for (const auto& output : Present(nodes[i].GetOutputs()))
      makers[output.GetName()] = i;
    for (const size_t producer : producers) {
      const bool returns = node.is_ours && !placed[producer].is_ours;
      node.level =
          std::max(node.level, placed[producer].level + (returns ? 1 : 0));
    }
    if (!node.is_ours) continue;
    while (level_bytes[node.level] > kMostWeightBytes) ++node.level;
    level_bytes[node.level] += WeightBytes(nodes[i]);
    for (const size_t producer : producers) {
      if (!placed[producer].is_ours || placed[producer].level != node.level)
        continue;
      const size_t mine = LeaderOf(i, placed);
      const size_t theirs = LeaderOf(producer, placed);
      placed[std::max(mine, theirs)].leader = std::min(mine, theirs);
    }
  }
  std::map<size_t, Nodes> by_leader;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (placed[i].is_ours) by_leader[LeaderOf(i, placed)].push_back(nodes[i]);
  }
  std::vector<Nodes> regions;
  regions.reserve(by_leader.size());
  for (auto& [leader, region] : by_leader) regions.push_back(std::move(region));
  return regions;
}

}  // namespace portafilter::ort
