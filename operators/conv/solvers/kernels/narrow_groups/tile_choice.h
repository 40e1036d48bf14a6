// Picks tiles by a model of their cost.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_CHOICE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_CHOICE_H_

#include <vector>

#include "operators/conv/solvers/kernels/narrow_groups/tiling.h"

namespace portafilter::narrow_groups {

// If this one does not fit, none is offered.
TileConfig SmallestConfig(const Mapping& mapping);

// A handful that differ in kind, the most promising first.
std::vector<TileConfig> ChooseConfigs(const Mapping& mapping,
                                      const GpuInfo& gpu);

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_CHOICE_H_
