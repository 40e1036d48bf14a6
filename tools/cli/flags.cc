#include "tools/cli/flags.h"

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "tools/cli/command.h"

DEFINE_string(net, "", "An ONNX model, or a Caffe2 net, binary or text.");
DEFINE_string(init_net, "", "A net to run first, which makes the weights.");
DEFINE_string(input, "", "Blobs to feed: FILE.safetensors,NAME=FILE.npy,...");
DEFINE_string(weights, "", "Like --input, for blobs that are constant.");
DEFINE_string(random_inputs, "",
              "Blobs to make up: SHAPES.json,NAME=1x3x224x224,...");
DEFINE_string(random_type, "f32", "Their type: f32, f16, bf16 or f64.");
DEFINE_string(output, "", "The file to write the result to.");
DEFINE_string(fetch, "", "BLOB,... to output besides the net's own outputs.");
DEFINE_bool(optimize, true, "With =false, the net is taken as it is written.");
DEFINE_string(precision, "", "f16 or bf16: computes float32 layers in that.");
DEFINE_string(device, "auto", "Where to run: auto, cpu, cuda or cuda:N.");
DEFINE_string(op_args, "",
              "NAME=VALUE,... for every operator that has such an argument.");

namespace portafilter {
namespace {

std::optional<Device> ParseDevice(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cpu") return Device::Cpu();
  if (name == "cuda") return Device::Cuda();
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const auto index = ParseInt(name.substr(kPrefix.size()));
  if (!index || *index < 0 || !std::in_range<int>(*index)) return std::nullopt;
  return Device::Cuda(static_cast<int>(*index));
}

}  // namespace

std::vector<std::string_view> NetFlagsAnd(
    std::initializer_list<std::string_view> more) {
  std::vector<std::string_view> flags = {
      "net",           "init_net",    "weights", "input",
      "random_inputs", "random_type", "op_args"};
  flags.insert(flags.end(), more);
  return flags;
}

StatusOr<Device> DeviceFromFlag() {
  const std::string name = ToLower(FLAGS_device);
  if (name == "auto") {
    const Status gpu = CheckUsable(Device::Cuda());
    if (gpu.ok()) return Device::Cuda();
    static std::once_flag said;
    std::call_once(said, Notice, StrCat("using the CPU: ", gpu));
    return Device::Cpu();
  }
  const std::optional<Device> device = ParseDevice(name);
  if (!device) {
    return InvalidArgument("--device is '", FLAGS_device,
                           "'; expected auto, cpu, cuda or cuda:N");
  }
  PF_RETURN_IF_ERROR(CheckUsable(*device).WithContext("--device ", name));
  return *device;
}

}  // namespace portafilter
