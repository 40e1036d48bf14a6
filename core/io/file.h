// Reads and writes whole files. Errors name the path and the cause.
#ifndef PORTAFILTER_CORE_IO_FILE_H_
#define PORTAFILTER_CORE_IO_FILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"

namespace portafilter {

inline constexpr uint64_t kMaxFileBytes = uint64_t{64} << 30;
// A pipe or a device has no size to check beforehand, and may never end.
inline constexpr uint64_t kMaxStreamBytes = uint64_t{2} << 30;

// A path that does not exist is a NotFound error.
StatusOr<std::string> ReadFile(const std::string& path,
                               uint64_t max_bytes = kMaxFileBytes);

// Whatever fails, even the process, `path` holds its old contents or the new
// ones. A replaced file keeps its permissions. A symbolic link is followed. A
// pipe, a device or an open descriptor such as /dev/stdout is written to
// directly, so a log that the shell opened for appending keeps what it holds.
Status WriteFileAtomically(const std::string& path, std::string_view contents);

// Likewise for contents in pieces, which need not be joined first.
Status WriteFileAtomically(const std::string& path,
                           std::span<const std::string_view> pieces);

// Replaces several files that belong together: all of them, or on failure none.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  // Discards what was not committed.
  ~StagedFiles();

  // Writes the contents beside `path`. What WriteFileAtomically writes to
  // directly gets them at once.
  Status Add(const std::string& path, std::span<const std::string_view> pieces);

  // Puts each file in its place. Call it once.
  Status Commit();

 private:
  struct File {
    std::string path;    // As the user gave it.
    std::string target;  // With links followed.
    std::string temporary;
    bool existed = false;
    std::string backup;  // A second name for the old file, during Commit.
  };

  Status Stage(const std::string& path,
               std::span<const std::string_view> pieces);
  // Takes back a committed file, and returns whether it could.
  static bool Restore(File& file);

  std::vector<File> files_;
};

// Whether both paths lead to one file, which need not exist yet. A terminal or
// the like does not count.
bool IsSameFile(const std::string& a, const std::string& b);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_FILE_H_
