// ReduceSum and its kin, ArgMax and ArgMin.
#ifndef PORTAFILTER_OPERATORS_REDUCTION_REDUCTION_H_
#define PORTAFILTER_OPERATORS_REDUCTION_REDUCTION_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterReductions(Registry& registry);

// CumSum, which is among them.
Status RegisterRunningSum(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_REDUCTION_REDUCTION_H_
