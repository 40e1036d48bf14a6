#include "operators/conv/solvers/kernels/halo_groups/tiling.h"

#include <algorithm>
#include <cmath>

namespace portafilter::halo_groups {
namespace {

constexpr int kZeroBytes = 16;

// The distinct sides of equal pieces that have at most one of those.
std::vector<int> EvenSides(int length, std::initializer_list<int> limits) {
  std::vector<int> sides;
  for (const int most : limits) {
    const int side = EvenSide(length, most);
    if (sides.empty() || side != sides.back()) sides.push_back(side);
  }
  return sides;
}

double EstimateClocks(const ConvProblem& problem, const Layer& layer,
                      const Tiling& tiling, int waves) {
  // Two warps share a tensor core.
  constexpr double kProductClocks = 13;
  constexpr double kUnitClocks = 450;
  constexpr double kHeavyActivationClocks = 500;
  constexpr double kTileClocks = 150;
  constexpr double kMemoryBytesPerClock = 12.5;
  constexpr double kCacheBytesPerClock = 32;
  constexpr double kBoxRowClocks = 2;
  constexpr double kLatency = 1650;
  const int passes =
      (problem.has_data_pass() ? 1 : 0) + (problem.wgrad ? 1 : 0);
  const double unit =
      passes * (kUnitClocks + kProductClocks * kStripRows * layer.taps *
                                  layer.taps * layer.span() / 2) +
      (IsClamp(problem.activation) ? 0 : kHeavyActivationClocks);
  const double math = unit * tiling.units() / tiling.shares() + kTileClocks;
  const double bytes =
      tiling.halo_bytes(layer.taps) + passes * tiling.center_bytes();
  const double copy = std::max(bytes / kCacheBytesPerClock,
                               kBoxRowClocks * bytes / tiling.row_bytes());
  const double memory =
      LeastBytes(problem) / tiling.tiles / tiling.slabs / kMemoryBytesPerClock;
  // A stage is loaded, multiplied and stored, one after the other.
  const double life = math + std::max(copy, memory) + 2 * kLatency;
  const double tile =
      std::pow(std::pow(math, 4) + std::pow(copy, 4) + std::pow(memory, 4) +
                   std::pow(life / tiling.ring.stages, 4),
               0.25);
  return waves *
         (static_cast<double>(CeilDiv(tiling.tiles, tiling.parts) - 1) * tile +
          life);
}

// Whether it fits.
bool Complete(const ConvRequest& request, const Layer& layer, Tiling& tiling) {
  const ConvProblem& problem = request.problem;
  tiling.ring =
      RingMemory::Fit(request.gpu,
                      RoundUp(tiling.halo_bytes(layer.taps), kStageAlignment) +
                          RoundUp(tiling.center_bytes(), kStageAlignment),
                      kZeroBytes);
  if (tiling.ring.stages < 2) return false;
  tiling.tiles_down = CeilDiv(layer.rows.center, tiling.rows());
  tiling.tiles_across = CeilDiv(layer.columns.center, tiling.columns);
  tiling.tiles = tiling.tiles_down * tiling.tiles_across *
                 CeilDiv(layer.samples, tiling.samples);
  tiling.slabs = CeilDiv(layer.channels, tiling.channels);
  const int multiprocessors = request.gpu.multiprocessors;
  tiling.parts = std::clamp(multiprocessors / tiling.slabs, 1, tiling.tiles);
  if (problem.wgrad) {
    const size_t part_bytes = (problem.geometry.w_size() + layer.channels) *
                              tiling.shares() * sizeof(float);
    tiling.parts = static_cast<int>(std::clamp<size_t>(
        request.policy.effective_limit() / part_bytes, 1, tiling.parts));
  }
  tiling.clocks = EstimateClocks(problem, layer, tiling,
                                 CeilDiv(tiling.slabs, multiprocessors));
  return true;
}

}  // namespace

Layer Layer::Of(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const Side center = problem.has_data_pass()
                          ? problem.writes
                          : (problem.sums == Side::kX ? Side::kX : Side::kY);
  const auto describe = [&](const ConvAxis& axis) -> Axis {
    const auto in = static_cast<int>(axis.in);
    const auto out = static_cast<int>(axis.out);
    if (center == Side::kY) return {out, in, static_cast<int>(axis.pad)};
    return {in, out, static_cast<int>(axis.kernel - 1 - axis.pad)};
  };
  return {.halo = Opposite(center),
          .rows = describe(g.height()),
          .columns = describe(g.width()),
          .samples = static_cast<int>(g.batch),
          .channels = static_cast<int>(g.channels),
          .group_width = static_cast<int>(g.group_channels()),
          .taps = static_cast<int>(g.width().kernel)};
}

bool Layer::CenterCoversHalo() const {
  const auto covers = [&](const Axis& axis) {
    return axis.reach_back >= 0 && axis.reach_back < taps &&
           axis.halo <= axis.center;
  };
  return covers(rows) && covers(columns);
}

std::string Tiling::Name() const {
  return StrCat(samples, "x", rows(), "x", columns, "c", channels);
}

std::vector<Tiling> RankTilings(const ConvRequest& request) {
  const Layer layer = Layer::Of(request.problem);
  // Statistics are by sample.
  const std::vector<int> all_samples =
      EvenSides(request.problem.statistics ? 1 : layer.samples, {1, 2, 4, 8});
  const std::vector<int> all_strips =
      EvenSides(CeilDiv(layer.rows.center, kStripRows), {1, 2, 3, 4, 6, 8});
  const std::vector<int> all_columns =
      EvenSides(layer.columns.center, {8, 16, 24, 32, 48, 64});
  std::vector<Tiling> tilings;
  for (const int channels : {64, 32}) {
    for (const int samples : all_samples) {
      for (const int strips : all_strips) {
        for (const int columns : all_columns) {
          Tiling tiling = {channels, samples, strips, columns};
          if (Complete(request, layer, tiling)) tilings.push_back(tiling);
        }
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::halo_groups
