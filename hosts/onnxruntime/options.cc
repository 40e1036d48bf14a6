#include "hosts/onnxruntime/options.h"

#include <bit>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace portafilter::ort {
namespace {

constexpr std::string_view kPrefix = "ep.portafilterexecutionprovider.";

[[noreturn]] void Refuse(const std::string& name, const std::string& value,
                         const char* expected) {
  Fail("the option '" + name + "' is '" + value + "'; expected " + expected,
       ORT_INVALID_ARGUMENT);
}

bool ReadSwitch(const std::string& name, const std::string& value) {
  if (value == "1" || value == "true" || value == "True") return true;
  if (value == "0" || value == "false" || value == "False") return false;
  Refuse(name, value, "0 or 1");
}

pf_dtype ReadPrecision(const std::string& value) {
  if (value == "float16" || value == "f16") return {PF_FLOAT, 16, 1};
  if (value == "bfloat16" || value == "bf16") return {PF_BFLOAT, 16, 1};
  if (value == "float32" || value == "f32") return {};
  Refuse("precision", value, "float16, bfloat16 or float32");
}

Gpu::Stream ReadStream(const std::string& name, const std::string& value) {
  uintptr_t address = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, address);
  if (error != std::errc() || stop != end)
    Refuse(name, value, "a cudaStream_t, as a decimal number");
  return std::bit_cast<Gpu::Stream>(address);
}

void Set(const std::string& name, const std::string& value, Options& options) {
  if (name == "device") {
    options.device = value;
  } else if (name == "device_id") {
    options.device = "cuda:" + value;
  } else if (name == "precision") {
    options.precision = ReadPrecision(value);
  } else if (name == "optimize") {
    options.optimize = ReadSwitch(name, value);
  } else if (name == "cuda_graph") {
    options.cuda_graph = ReadSwitch(name, value);
  } else if (name == "all_nodes") {
    options.all_nodes = ReadSwitch(name, value);
  } else if (name == "tuning_file") {
    options.tuning_file = value;
  } else if (name == "user_compute_stream") {
    options.user_compute_stream = ReadStream(name, value);
  } else {
    if ((name + value).find_first_of(",=") != std::string::npos)
      Refuse(name, value, "no ',' or '='");
    options.op_args +=
        (options.op_args.empty() ? "" : ",") + name + "=" + value;
  }
}

}  // namespace

pf_net_options Options::ForNet() const {
  return {.struct_size = sizeof(pf_net_options),
          .op_args = op_args.c_str(),
          .flags = (optimize ? 0U : uint32_t{PF_NET_AS_WRITTEN}) |
                   (cuda_graph ? 0U : uint32_t{PF_NET_NO_CUDA_GRAPH}),
          .precision = precision};
}

Options ReadOptions(const OrtSessionOptions* session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(
      Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  Options options;
  for (const auto& [key, value] :
       Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix))
      Set(key.substr(kPrefix.size()), value, options);
  }
  return options;
}

}  // namespace portafilter::ort
