#include "operators/conv/solvers/solver_list.h"

#include "operators/conv/solvers/kernels/bias_gradient.h"
#include "operators/conv/solvers/kernels/depthwise_nhwc/depthwise_nhwc.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"
#include "operators/conv/solvers/kernels/direct.h"
#include "operators/conv/solvers/kernels/few_channels/few_channels.h"
#include "operators/conv/solvers/kernels/few_rows/few_rows.h"
#include "operators/conv/solvers/kernels/halo/halo.h"
#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"
#include "operators/conv/solvers/kernels/halo_groups/halo_groups.h"
#include "operators/conv/solvers/kernels/narrow_groups/narrow_groups.h"
#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"
#include "operators/conv/solvers/kernels/patches/patches.h"
#include "operators/conv/solvers/kernels/strided_signal/strided_signal.h"
#include "operators/conv/solvers/kernels/thin_pointwise/thin_pointwise.h"
#include "operators/conv/solvers/kernels/warpgroup/warpgroup.h"
#include "operators/conv/solvers/libraries/cudnn_engines.h"
#include "operators/conv/solvers/libraries/cudnn_numbered.h"
#include "operators/conv/solvers/libraries/pointwise.h"
#include "operators/conv/solvers/rewrites/batch_split.h"
#include "operators/conv/solvers/rewrites/epilogue.h"
#include "operators/conv/solvers/rewrites/explicit_padding.h"
#include "operators/conv/solvers/rewrites/general.h"
#include "operators/conv/solvers/rewrites/realign.h"
#include "operators/conv/solvers/rewrites/split_passes.h"
#include "operators/conv/solvers/rewrites/staging/via_nchw.h"
#include "operators/conv/solvers/rewrites/staging/via_nhwc.h"

namespace portafilter {

std::vector<const ConvSolver*> GpuSolvers() {
  return {
      // Kernels of our own, each for a class of problems.
      &BiasGradientSolver(),
      &DepthwiseLineSolver(),
      &DepthwiseStripSolver(),
      &DepthwiseBandSolver(),
      &DepthwiseLongSolver(),
      &DepthwiseNhwcSolver(),
      &ViaNchwSolver(),
      &NarrowGroupsSolver(),
      &FewChannelsSolver(),
      &ThinPointwiseSolver(),
      &FewRowsSolver(),
      &HaloSolver(),
      &HaloDwSolver(),
      &HaloGroupsSolver(),
      &PatchGradientsSolver(),
      &PatchStatisticsSolver(),
      &StridedSignalSolver(),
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
      &GeneralSolver(),

      &DirectSolver(),
  };
}

}  // namespace portafilter
