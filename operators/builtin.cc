#include "operators/builtin.h"

#include "operators/activation/activation.h"
#include "operators/activation/dropout.h"
#include "operators/arithmetic/arithmetic.h"
#include "operators/arithmetic/prelu.h"
#include "operators/conv/register.h"
#include "operators/fc/fc.h"
#include "operators/fill/fill.h"
#include "operators/fill/random_fill.h"
#include "operators/fused_norm/fused_norm.h"
#include "operators/indexing/indexing.h"
#include "operators/layout/cast.h"
#include "operators/layout/interpolation.h"
#include "operators/layout/resize.h"
#include "operators/layout/transpose.h"
#include "operators/normalization/normalization.h"
#include "operators/pool/pool.h"
#include "operators/reduction/reduction.h"
#include "operators/shape/concat.h"
#include "operators/shape/reshape.h"
#include "operators/shape/views.h"
#include "operators/training/training.h"

namespace portafilter {

// Explicit calls, because a linker may drop static initializers.
Status RegisterBuiltinOperators(Registry& registry) {
  PF_RETURN_IF_ERROR(RegisterActivations(registry));
  PF_RETURN_IF_ERROR(RegisterArithmetic(registry));
  PF_RETURN_IF_ERROR(RegisterBatchMatMul(registry));
  PF_RETURN_IF_ERROR(RegisterCast(registry));
  PF_RETURN_IF_ERROR(RegisterChannelScaling(registry));
  PF_RETURN_IF_ERROR(RegisterConcatAndSplit(registry));
  PF_RETURN_IF_ERROR(RegisterConvOperators(registry));
  PF_RETURN_IF_ERROR(RegisterDropout(registry));
  PF_RETURN_IF_ERROR(RegisterFc(registry));
  PF_RETURN_IF_ERROR(RegisterFills(registry));
  PF_RETURN_IF_ERROR(RegisterFusedNorm(registry));
  PF_RETURN_IF_ERROR(RegisterRunningStatistics(registry));
  PF_RETURN_IF_ERROR(RegisterGates(registry));
  PF_RETURN_IF_ERROR(RegisterGroupNorms(registry));
  PF_RETURN_IF_ERROR(RegisterInterpolation(registry));
  PF_RETURN_IF_ERROR(RegisterLayerNorms(registry));
  PF_RETURN_IF_ERROR(RegisterLosses(registry));
  PF_RETURN_IF_ERROR(RegisterLrn(registry));
  PF_RETURN_IF_ERROR(RegisterPads(registry));
  PF_RETURN_IF_ERROR(RegisterPools(registry));
  PF_RETURN_IF_ERROR(RegisterPRelu(registry));
  PF_RETURN_IF_ERROR(RegisterRandomFills(registry));
  PF_RETURN_IF_ERROR(RegisterReductions(registry));
  PF_RETURN_IF_ERROR(RegisterRepeats(registry));
  PF_RETURN_IF_ERROR(RegisterReshapes(registry));
  PF_RETURN_IF_ERROR(RegisterResize(registry));
  PF_RETURN_IF_ERROR(RegisterSelections(registry));
  PF_RETURN_IF_ERROR(RegisterSizes(registry));
  PF_RETURN_IF_ERROR(RegisterTransposes(registry));
  PF_RETURN_IF_ERROR(RegisterUpdates(registry));
  PF_RETURN_IF_ERROR(RegisterViews(registry));
  return OkStatus();
}

}  // namespace portafilter
