// From a pool's arguments and input shape to where its windows lie.
#ifndef PORTAFILTER_OPERATORS_POOL_LAYOUT_H_
#define PORTAFILTER_OPERATORS_POOL_LAYOUT_H_

#include <vector>

#include "core/arguments.h"
#include "core/shape.h"
#include "core/status.h"
#include "operators/pool/jobs.h"

namespace portafilter {

struct PoolLayout {
  Shape y_shape;
  PoolGeometry geometry;
  // The elements in a window, padding included.
  double kernel_volume = 1;
};

std::vector<ArgSpec> PoolArgSpecs();
Status CheckPoolArgs(const Arguments& args);

StatusOr<PoolLayout> LayOutPool(const Arguments& args, const Shape& x_shape);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_POOL_LAYOUT_H_
