// Saves and loads a workspace's blobs, such as a net's parameters.
#ifndef PORTAFILTER_CORE_IO_CHECKPOINT_H_
#define PORTAFILTER_CORE_IO_CHECKPOINT_H_

#include <string>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

// Writes a safetensors file, atomically. Work that writes the blobs must be on
// the default stream, or done.
Status SaveBlobs(const Workspace& workspace,
                 const std::vector<std::string>& names,
                 const std::string& path);

// Sets each tensor in the file under its own name: all of them, or on failure
// none.
Status LoadBlobs(const std::string& path, Device device, Workspace& workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_CHECKPOINT_H_
