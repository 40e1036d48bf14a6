// Names a span of work for Nsight and other tools that read NVTX.
#ifndef PORTAFILTER_CORE_CUDA_TRACE_RANGE_H_
#define PORTAFILTER_CORE_CUDA_TRACE_RANGE_H_

#include <string>

namespace portafilter {

// Lasts as long as the object. Does nothing in a build without NVTX.
class TraceRange {
 public:
  TraceRange(const std::string& kind, const std::string& name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_TRACE_RANGE_H_
