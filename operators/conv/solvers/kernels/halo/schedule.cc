#include "operators/conv/solvers/kernels/halo/schedule.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace portafilter::halo {
namespace {

int64_t BoxesOfTile(const Layer& layer, const Tiling& tiling, int tile) {
  const Sides place = PlaceIn(tiling.tiles, tile % Volume(tiling.tiles));
  int64_t boxes = 1;
  for (int a = 0; a < 3; ++a) {
    if (tiling.boxes[a] == 1) continue;
    const auto up_to = [&](int end) {
      return BoxesAlong(layer.axes[a], tiling.tile[a], end);
    };
    boxes *= std::max<int64_t>(up_to(place[a] + 1) - up_to(place[a]), 1);
  }
  return boxes;
}

// The blocks that run the column tiles of the same tiles.
struct Team {
  std::vector<int> free_places;  // In the order.
  int64_t boxes = 0;
};

}  // namespace

int ColumnTurn(const Layer& layer, const Tiling& tiling) {
  const int count = tiling.column_tiles;
  if (!tiling.SkipsTaps(layer) || count > tiling.grid) return 0;
  // Going round the grid moves a block on too.
  return (count / layer.phases() + count - tiling.grid % count) % count;
}

std::vector<uint8_t> OrderTiles(const Layer& layer, const Tiling& tiling) {
  const int count = tiling.jobs / tiling.column_tiles;
  if (count > kMostOrderedTiles || tiling.jobs <= tiling.grid ||
      tiling.SkipsTaps(layer)) {
    return {};
  }
  std::vector<int> tiles(count);
  std::iota(tiles.begin(), tiles.end(), 0);
  const auto length = [&](int tile) {
    return BoxesOfTile(layer, tiling, tile);
  };
  std::ranges::stable_sort(tiles, std::greater(), length);
  const int64_t shortest = length(tiles.back());
  if (length(tiles.front()) == shortest) return {};

  std::vector<Team> teams(CeilDiv(tiling.grid, tiling.column_tiles));
  for (int place = count - 1; place >= 0; --place) {
    const int first_block = place * tiling.column_tiles % tiling.grid;
    teams[first_block / tiling.column_tiles].free_places.push_back(place);
  }
  // The longest first, each to the team that could still finish soonest.
  std::vector<uint8_t> order(count);
  for (const int tile : tiles) {
    Team& team = *std::ranges::min_element(teams, {}, [&](const Team& one) {
      return one.free_places.empty()
                 ? INT64_MAX
                 : one.boxes + shortest * std::ssize(one.free_places);
    });
    order[team.free_places.back()] = static_cast<uint8_t>(tile);
    team.free_places.pop_back();
    team.boxes += length(tile);
  }
  return order;
}

}  // namespace portafilter::halo
