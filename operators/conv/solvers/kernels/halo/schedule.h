// The order in which the blocks take a layer's tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "operators/conv/solvers/kernels/halo/tiling.h"

namespace portafilter::halo {

// With more, each block has enough tiles for their lengths to even out.
inline constexpr int kMostOrderedTiles = 256;

// Phases that skip a tap are shorter. So each round of the grid's jobs turns
// the column tiles on by this many, and a block gets each phase in turn.
int ColumnTurn(const Layer& layer, const Tiling& tiling);

// Tiles near an edge skip the boxes in the padding, so under a wide dilation
// their lengths differ. This order gives the blocks equal shares. It is empty
// where the usual one will do.
std::vector<uint8_t> OrderTiles(const Layer& layer, const Tiling& tiling);

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_
