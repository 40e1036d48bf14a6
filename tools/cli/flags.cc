#include "tools/cli/flags.h"

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "tools/cli/command.h"

DEFINE_string(net, "", "The net: a Caffe2 NetDef, binary or text.");
DEFINE_string(init_net, "", "A net to run first, which makes the weights.");
DEFINE_string(input, "", "Blobs to feed: FILE.safetensors,NAME=FILE.npy,...");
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
