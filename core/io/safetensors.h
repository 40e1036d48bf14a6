// Reads and writes safetensors files.
#ifndef PORTAFILTER_CORE_IO_SAFETENSORS_H_
#define PORTAFILTER_CORE_IO_SAFETENSORS_H_

#include <map>
#include <string>
#include <string_view>

#include "core/io/file.h"
#include "core/io/named_tensor.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// The tensors are on the CPU, sorted by name.
StatusOr<NamedTensors> ParseSafetensors(std::string_view contents);

// Writes atomically. The tensors may be on any device; their names are UTF-8.
Status WriteSafetensors(const std::string& path,
                        const std::map<std::string, const Tensor*>& tensors);

// Likewise, but the file takes its place only when `files` are committed.
Status StageSafetensors(const std::string& path,
                        const std::map<std::string, const Tensor*>& tensors,
                        StagedFiles& files);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_SAFETENSORS_H_
