// What slicing, padding, repeating and gathering share.
#ifndef PORTAFILTER_OPERATORS_INDEXING_REMAP_H_
#define PORTAFILTER_OPERATORS_INDEXING_REMAP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/registry.h"
#include "core/schema.h"
#include "core/status.h"
#include "operators/indexing/jobs.h"

namespace portafilter {

// Output i along an axis reads input start + i * step.
struct AxisMap {
  explicit AxisMap(int64_t size) : in(size), out(size), length(size) {}

  int64_t in;
  int64_t out;
  int64_t start = 0;
  int64_t step = 1;
  Border border = Border::kConstant;
  // As in RemappedAxis. Only a border that is not constant has others.
  int64_t cropped = 0;
  int64_t length;
  bool reads_table = false;  // Instead of all that.
};

struct Remapping {
  // It starts as a copy.
  explicit Remapping(const Shape& shape) : axes(shape.begin(), shape.end()) {}

  std::vector<AxisMap> axes;
  std::optional<Shape> result;  // If it is not that of the axes.
  TensorSpec constant = {DataType::kInt64, {}, {0}};
  std::vector<int64_t> table;
};

using RemapPlanner = StatusOr<Remapping> (*)(const Arguments&,
                                             const TensorSpecs&);

// Completes and adds the schema of an operator from X to Y. X goes before its
// other inputs.
Status AddRemapping(Registry& registry, Schema schema, RemapPlanner plan);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_INDEXING_REMAP_H_
