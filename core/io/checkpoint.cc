#include "core/io/checkpoint.h"

#include <map>
#include <utility>

#include "core/io/safetensors.h"
#include "core/io/tensor_file.h"

namespace portafilter {

Status SaveBlobs(const Workspace& workspace,
                 const std::vector<std::string>& names,
                 const std::string& path) {
  std::map<std::string, const Tensor*> tensors;
  for (const std::string& name : names) {
    PF_ASSIGN_OR_RETURN(tensors[name], workspace.Get(name));
  }
  return WriteSafetensors(path, tensors);
}

Status LoadBlobs(const std::string& path, Device device, Workspace& workspace) {
  PF_ASSIGN_OR_RETURN(NamedTensors tensors, ReadTensorFile(path));
  for (auto& [name, tensor] : tensors) {
    if (name.empty()) return InvalidArgument(path, " does not name its blob");
    if (device.is_cpu()) continue;
    PF_ASSIGN_OR_RETURN(tensor, tensor.CopyTo(device));
  }
  for (auto& [name, tensor] : tensors) workspace.Set(name, std::move(tensor));
  return OkStatus();
}

}  // namespace portafilter
