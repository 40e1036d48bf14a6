// Reads and writes whole files. Errors name the path and the cause.
#ifndef PORTAFILTER_CORE_IO_FILE_H_
#define PORTAFILTER_CORE_IO_FILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/status.h"

namespace portafilter {

inline constexpr uint64_t kMaxFileBytes = uint64_t{64} << 30;
// A pipe or a device has no size to check beforehand, and may never end.
inline constexpr uint64_t kMaxStreamBytes = uint64_t{2} << 30;

// A path that does not exist is a NotFound error.
StatusOr<std::string> ReadFile(const std::string& path,
                               uint64_t max_bytes = kMaxFileBytes);

// Whatever fails, even the process, `path` holds its old contents or the new
// ones. A replaced file keeps its permissions. A symbolic link is followed, and
// a pipe or a device is written to directly.
Status WriteFileAtomically(const std::string& path, std::string_view contents);

// Likewise for contents in pieces, which need not be joined first.
Status WriteFileAtomically(const std::string& path,
                           std::span<const std::string_view> pieces);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_FILE_H_
