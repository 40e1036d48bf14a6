#include "hosts/onnxruntime/provider.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hosts/onnxruntime/partition.h"
#include "hosts/onnxruntime/region.h"
#include "hosts/onnxruntime/streams.h"
#include "hosts/onnxruntime/support.h"
#include "hosts/onnxruntime/transfer.h"

namespace portafilter::ort {
namespace {

Provider& From(OrtEp* self) { return *static_cast<Provider*>(self); }

}  // namespace

Provider::Provider(std::shared_ptr<Allocator> allocator, Options options,
                   const OrtLogger* logger)
    : OrtEp{},
      allocator_(std::move(allocator)),
      options_(std::move(options)),
      logger_(logger) {
  pf_runtime* runtime = nullptr;
  Check(pf_runtime_create(nullptr, &runtime));
  runtime_.reset(runtime);
  CheckDevice();
  CheckOptions();
  if (options_.tuning_file)
    Check(pf_set_tuning_file(options_.tuning_file->c_str()));

  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept -> const char* { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph,
                     OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { From(self).Claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused,
               size_t count, OrtNodeComputeInfo** regions, OrtNode**) noexcept {
    return Guard(
        [&] { From(self).CompileRegions(graphs, fused, count, regions); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** regions,
                               size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Region*>(regions[i]);
  };
  if (allocator_ == nullptr) return;

  kernels_ = MemcpyKernels(*gpu());
  GetKernelRegistry =
      [](OrtEp* self,
         const OrtKernelRegistry** kernels) noexcept -> OrtStatus* {
    *kernels = From(self).kernels_;
    return nullptr;
  };
  CreateSyncStreamForDevice = [](OrtEp* self, const OrtMemoryDevice*,
                                 OrtSyncStreamImpl** stream) noexcept {
    return Guard([&] {
      *stream = NewStream(From(self).allocator_,
                          From(self).options_.user_compute_stream);
    });
  };
}

// The runtime selects the device. The option only states what the user expects.
void Provider::CheckDevice() const {
  const std::string& wanted = options_.device;
  const std::string selected =
      allocator_ ? "cuda:" + std::to_string(gpu()->ordinal()) : "cpu";
  if (wanted != "auto" && wanted != selected &&
      !(wanted == "cuda" && allocator_)) {
    Fail("the device is '" + wanted + "', but ONNX Runtime selected " +
             selected + "; select one with add_provider_for_devices",
         ORT_INVALID_ARGUMENT);
  }
  if (allocator_) return Check(pf_device_check(gpu()->device()));
  if (wanted != "auto") return;
  pf_error* why = pf_device_check({PF_CUDA, 0});
  const std::string reason = pf_error_message(why);
  pf_error_destroy(why);
  if (!reason.empty())
    Log(logger_, ORT_LOGGING_LEVEL_WARNING, "running on the CPU: " + reason);
}

// Now, and even if no node is ours.
void Provider::CheckOptions() const {
  constexpr std::string_view kNet =
      R"(op { type: "Relu" input: "x" output: "y" })";
  const pf_net_options how = options_.ForNet();
  pf_net* net = nullptr;
  Check(pf_net_create(runtime_.get(), {kNet.data(), kNet.size()}, &how,
                      {PF_CPU, 0}, nullptr, &net));
  pf_net_destroy(net);
}

bool Provider::Takes(const Ort::ConstGraph& graph,
                     const Ort::ConstNode& node) const {
  // A provider that the user put first has it.
  if (!node.GetEpName().empty()) return false;
  const std::optional<std::string> why =
      WhyUnsupported(runtime_.get(), graph, node);
  if (!why) return true;
  const std::string type = node.GetOperatorType();
  Log(logger_,
      type.starts_with("Conv") ? ORT_LOGGING_LEVEL_WARNING
                               : ORT_LOGGING_LEVEL_INFO,
      "leaving " + type + " '" + node.GetName() +
          "' to other providers: " + *why);
  return false;
}

void Provider::Claim(const Ort::ConstGraph& graph,
                     OrtEpGraphSupportInfo* claims) const {
  const OrtNodeFusionOptions fusion = {.ort_version_supported = ORT_API_VERSION,
                                       .drop_constant_initializers = true};
  const auto takes = [&](const Ort::ConstNode& node) {
    return Takes(graph, node);
  };
  for (const Nodes& region : FindRegions(graph.GetNodes(), takes)) {
    if (!options_.all_nodes && std::ranges::none_of(region, IsHeavy)) continue;
    const std::vector<const OrtNode*> nodes(region.begin(), region.end());
    Ort::ThrowOnError(EpApi().EpGraphSupportInfo_AddNodesToFuse(
        claims, nodes.data(), nodes.size(), &fusion));
  }
}

void Provider::CompileRegions(const OrtGraph** graphs, const OrtNode** fused,
                              size_t count,
                              OrtNodeComputeInfo** regions) const {
  std::vector<std::unique_ptr<Region>> made;
  made.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    made.push_back(std::make_unique<Region>(runtime_.get(), gpu(), options_,
                                            Ort::ConstGraph(graphs[i]),
                                            Ort::ConstNode(fused[i])));
  }
  for (size_t i = 0; i < count; ++i) regions[i] = made[i].release();
}

}  // namespace portafilter::ort
