// The provider of one session: it claims regions and compiles them.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_PROVIDER_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_PROVIDER_H_

#include <memory>

#include "hosts/onnxruntime/allocator.h"
#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/options.h"

namespace portafilter::ort {

class Provider : public OrtEp {
 public:
  // `allocator` is null on the CPU. Throws if the device or an option is
  // unusable.
  Provider(std::shared_ptr<Allocator> allocator, Options options,
           const OrtLogger* logger);

 private:
  std::shared_ptr<Gpu> gpu() const {
    return allocator_ ? allocator_->gpu() : nullptr;
  }
  void CheckDevice() const;
  void CheckOptions() const;
  bool Takes(const Ort::ConstGraph& graph, const Ort::ConstNode& node) const;
  void Claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims) const;
  void CompileRegions(const OrtGraph** graphs, const OrtNode** fused,
                      size_t count, OrtNodeComputeInfo** regions) const;

  std::shared_ptr<Allocator> allocator_;
  Options options_;
  Ort::Logger logger_;
  Owned<pf_runtime> runtime_;
  Ort::KernelRegistry kernels_{nullptr};
};

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_PROVIDER_H_
