// The operators that pick elements by their positions, or that make positions.
#ifndef PORTAFILTER_OPERATORS_INDEXING_INDEXING_H_
#define PORTAFILTER_OPERATORS_INDEXING_INDEXING_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

// Slice, StridedSlice and Gather.
Status RegisterSelections(Registry& registry);

// Pad and PadImage.
Status RegisterPads(Registry& registry);

// Expand and NumpyTile.
Status RegisterRepeats(Registry& registry);

// Shape and Range.
Status RegisterSizes(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_INDEXING_INDEXING_H_
