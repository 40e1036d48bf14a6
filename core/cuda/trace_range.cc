#include "core/cuda/trace_range.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

namespace portafilter {

TraceRange::TraceRange(const std::string& kind, const std::string& name) {
  char label[128];
  std::snprintf(label, sizeof(label), "%s %s", kind.c_str(), name.c_str());
  nvtxRangePushA(label);
}

TraceRange::~TraceRange() { nvtxRangePop(); }

}  // namespace portafilter
#else
namespace portafilter {

TraceRange::TraceRange(const std::string& /*kind*/,
                       const std::string& /*name*/) {}
TraceRange::~TraceRange() = default;

}  // namespace portafilter
#endif
