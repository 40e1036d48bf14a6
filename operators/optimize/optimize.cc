#include "operators/optimize/optimize.h"

#include <utility>

#include "operators/optimize/draft.h"
#include "operators/optimize/passes.h"

namespace portafilter {

StatusOr<OptimizedNet> OptimizeNet(const Registry& registry, NetDef net,
                                   const Workspace& blobs,
                                   const std::set<std::string>& variables,
                                   const OptimizeOptions& options) {
  return CatchExceptions([&]() -> StatusOr<OptimizedNet> {
    Draft draft(registry, blobs, variables);
    PF_RETURN_IF_ERROR(draft.Start(std::move(net)));
    if (options.fold) {
      PF_RETURN_IF_ERROR(FoldChannelArithmetic(draft, options.precision));
    }
    if (options.fuse) PF_RETURN_IF_ERROR(FuseEpilogues(draft));
    // Before the layout, which then has half the bytes to move.
    if (options.precision) {
      PF_RETURN_IF_ERROR(LowerPrecision(draft, *options.precision));
    }
    if (options.channels_last) {
      PF_RETURN_IF_ERROR(
          KeepChannelsLast(draft, options.repack_variable_filters));
    }
    return std::move(draft).Finish();
  });
}

}  // namespace portafilter
