// The order in which the blocks take a layer's tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "operators/conv/solvers/kernels/halo/tiling.h"

namespace portafilter::halo {

// With more, each block has enough tiles for their lengths to even out.
inline constexpr int kMostOrderedTiles = 256;

// Tiles near an edge skip the boxes in the padding, so under a wide dilation
// their lengths differ. This order gives the blocks equal shares. It is empty
// where the usual one will do.
std::vector<uint8_t> OrderTiles(const Layer& layer, const Tiling& tiling);

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SCHEDULE_H_
