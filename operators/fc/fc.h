// The fully connected layer and its gradient.
#ifndef PORTAFILTER_OPERATORS_FC_FC_H_
#define PORTAFILTER_OPERATORS_FC_FC_H_

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

Status RegisterFc(Registry& registry);
Status RegisterBatchMatMul(Registry& registry);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FC_FC_H_
