// How the two operands of an arithmetic operator line up.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_BROADCAST_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_BROADCAST_H_

#include <vector>

#include "core/arguments.h"
#include "core/shape.h"
#include "core/status.h"
#include "operators/common/indexing.h"

namespace portafilter {

// Three shapes of one rank. An operand has 1 where it is repeated.
struct Broadcast {
  // Maps the result's elements to those of `operand`, which is `a` or `b`.
  StridedIndex IndexOf(const Shape& operand) const;

  Shape a;
  Shape b;
  Shape result;
};

std::vector<ArgSpec> BroadcastArgSpecs();
Status CheckBroadcastArgs(const Arguments& args);

StatusOr<Broadcast> AlignAsNumPy(const Shape& a, const Shape& b);

// As the arguments say.
StatusOr<Broadcast> AlignOperands(const Arguments& args, const Shape& a,
                                  const Shape& b);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_BROADCAST_H_
