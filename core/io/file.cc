#include "core/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

namespace portafilter {
namespace {

using Pieces = std::span<const std::string_view>;

Status LastError() {
  return {errno == ENOENT ? StatusCode::kNotFound : StatusCode::kIoError,
          std::generic_category().message(errno)};
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(fd_);
  }

  bool is_open() const { return fd_ >= 0; }
  int get() const { return fd_; }

  // A network file system may report a full disk only here.
  Status Close() {
    return close(std::exchange(fd_, -1)) == 0 ? OkStatus() : LastError();
  }

 private:
  int fd_;
};

Status TooLarge(uint64_t max_bytes) {
  return InvalidArgument("it is over the limit of ", FormatBytes(max_bytes));
}

StatusOr<std::string> ReadAll(const std::string& path, uint64_t max_bytes) {
  const Descriptor file(path, O_RDONLY);
  struct stat info {};
  if (!file.is_open() || fstat(file.get(), &info) != 0) return LastError();
  std::string contents;
  if (S_ISREG(info.st_mode)) {
    if (std::cmp_greater(info.st_size, max_bytes)) return TooLarge(max_bytes);
    contents.reserve(info.st_size);
  } else {
    max_bytes = std::min(max_bytes, kMaxStreamBytes);
  }
  std::string block(size_t{1} << 16, '\0');
  while (true) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (count < 0) return LastError();
    if (count == 0) return contents;
    if (contents.size() + count > max_bytes) return TooLarge(max_bytes);
    contents.append(block, 0, count);
  }
}

Status WriteAll(const Descriptor& file, Pieces pieces) {
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(write(file.get(), piece.data(), piece.size()));
      if (count < 0) return LastError();
      piece.remove_prefix(count);
    }
  }
  return OkStatus();
}

Status WriteDirectly(const std::string& path, Pieces pieces) {
  Descriptor file(path, O_WRONLY);
  if (!file.is_open()) return LastError();
  PF_RETURN_IF_ERROR(WriteAll(file, pieces));
  return file.Close();
}

// Unlike canonical(), this follows a link to a file that does not exist yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    std::error_code not_a_link;
    const auto target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// `old` describes the file that is there, if there is one.
Status Replace(const std::filesystem::path& target, const struct stat* old,
               Pieces pieces) {
  std::random_device random;
  const std::string temporary =
      target.parent_path() /
      StrCat(".portafilter-", std::hex, random(), random(), ".tmp");
  Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) return LastError();
  // Some file systems have no permissions, so this may fail harmlessly.
  if (old != nullptr) fchmod(file.get(), old->st_mode & 0777);
  Status status = [&] {
    PF_RETURN_IF_ERROR(WriteAll(file, pieces));
    if (fsync(file.get()) != 0) return LastError();
    PF_RETURN_IF_ERROR(file.Close());
    return rename(temporary.c_str(), target.c_str()) == 0 ? OkStatus()
                                                          : LastError();
  }();
  if (!status.ok()) unlink(temporary.c_str());
  return status;
}

Status Write(const std::string& path, Pieces pieces) {
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    if (errno != ENOENT) return LastError();
    return Replace(FollowLinks(path), nullptr, pieces);
  }
  if (!S_ISREG(old.st_mode)) return WriteDirectly(path, pieces);
  // A rename would replace a read-only file too.
  if (access(path.c_str(), W_OK) != 0) return LastError();
  return Replace(FollowLinks(path), &old, pieces);
}

}  // namespace

StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_bytes) {
  auto contents = CatchExceptions([&] { return ReadAll(path, max_bytes); });
  PF_RETURN_IF_ERROR(contents.status().WithContext("cannot read '", path, "'"));
  return contents;
}

Status WriteFileAtomically(const std::string& path, std::string_view contents) {
  return WriteFileAtomically(path, Pieces(&contents, 1));
}

Status WriteFileAtomically(const std::string& path, Pieces pieces) {
  return CatchExceptions([&] { return Write(path, pieces); })
      .WithContext("cannot write '", path, "'");
}

}  // namespace portafilter
