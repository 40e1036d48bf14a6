#include <string>

#include "operators/conv/solvers/kernels/warpgroup/warpgroup.h"
#include "tests/support/solver_rig.h"

namespace portafilter {
namespace {

class WithoutWarpgroupKernelsTest : public SolverTest {};

TEST_F(WithoutWarpgroupKernelsTest, RefusesAndNamesTheRemedy) {
  for (const char* problem :
       {"fprop f16 nchw n1 c32 k32 i8 o8", "wgrad f16 nchw n1 c32 k32 i8 o8"}) {
    const std::string message = Solves(WarpgroupSolver(), problem).message();
    EXPECT_NE(message.find("add 90 to PORTAFILTER_CUDA_ARCHITECTURES"),
              std::string::npos)
        << message;
  }
}

}  // namespace
}  // namespace portafilter
