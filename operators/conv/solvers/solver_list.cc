#include "operators/conv/solvers/solver_list.h"

#include "operators/conv/solvers/batch_split.h"
#include "operators/conv/solvers/bias_gradient.h"
#include "operators/conv/solvers/cudnn_engines.h"
#include "operators/conv/solvers/cudnn_numbered.h"
#include "operators/conv/solvers/depthwise_nhwc/depthwise_nhwc.h"
#include "operators/conv/solvers/depthwise_planar/solvers.h"
#include "operators/conv/solvers/direct.h"
#include "operators/conv/solvers/epilogue.h"
#include "operators/conv/solvers/explicit_padding.h"
#include "operators/conv/solvers/few_channels/few_channels.h"
#include "operators/conv/solvers/narrow_groups/narrow_groups.h"
#include "operators/conv/solvers/patches/patches.h"
#include "operators/conv/solvers/pointwise.h"
#include "operators/conv/solvers/realign.h"
#include "operators/conv/solvers/split_passes.h"
#include "operators/conv/solvers/staging/via_nchw.h"
#include "operators/conv/solvers/staging/via_nhwc.h"
#include "operators/conv/solvers/thin_pointwise/thin_pointwise.h"
#include "operators/conv/solvers/warpgroup/warpgroup.h"

namespace portafilter {

std::vector<const ConvSolver*> GpuSolvers() {
  return {
      // Kernels of our own, each for a class of problems.
      &BiasGradientSolver(),
      &DepthwiseLineSolver(),
      &DepthwiseStripSolver(),
      &DepthwiseBandSolver(),
      &DepthwiseNhwcSolver(),
      &ViaNchwSolver(),
      &NarrowGroupsSolver(),
      &FewChannelsSolver(),
      &ThinPointwiseSolver(),
      &WarpgroupSolver(),
      &PatchesSolver(),

      // NVIDIA's libraries, and what makes a problem suit them or the above.
      &ViaNhwcSolver(),
      &BatchSplitSolver(),
      &SplitPassesSolver(),
      &PointwiseSolver(),
      &CudnnEnginesSolver(),
      &EpilogueSolver(),
      &CudnnNumberedSolver(),
      &ExplicitPaddingSolver(),
      &RealignSolver(),

      &DirectSolver(),
  };
}

}  // namespace portafilter
