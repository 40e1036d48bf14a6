#include "core/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

namespace portafilter {
namespace {

namespace fs = std::filesystem;

using Pieces = std::span<const std::string_view>;

Status LastError() {
  return {errno == ENOENT ? StatusCode::kNotFound : StatusCode::kIoError,
          std::generic_category().message(errno)};
}

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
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

Status WriteDirectly(Descriptor file, Pieces pieces) {
  if (!file.is_open()) return LastError();
  PF_RETURN_IF_ERROR(WriteAll(file, pieces));
  return file.Close();
}

// Whether it is /proc/PID/fd/N, where /dev/stdout and /dev/fd/N lead.
bool NamesDescriptor(const fs::path& path) {
  std::error_code error;
  const fs::path folder =
      fs::canonical(fs::absolute(path, error).parent_path(), error);
  return folder.filename() == "fd" && folder.native().starts_with("/proc/");
}

// Unlike canonical(), this follows a link to a file that does not exist yet,
// and stops at an open descriptor.
fs::path FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    std::error_code not_a_link;
    const auto target = fs::read_symlink(path, not_a_link);
    if (not_a_link || NamesDescriptor(path)) break;
    path = path.parent_path() / target;
  }
  return path;
}

// A copy of our own descriptor shares its position with whoever else writes to
// it. Another process's can only be opened again.
Descriptor OpenDescriptor(const fs::path& path) {
  std::error_code error;
  const std::optional<int64_t> number = ParseInt(path.filename().native());
  if (number && fs::equivalent(path.parent_path(), "/proc/self/fd", error)) {
    return Descriptor(fcntl(static_cast<int>(*number), F_DUPFD_CLOEXEC, 0));
  }
  return {path, O_WRONLY | O_APPEND};
}

std::string UnusedNameBeside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() /
         StrCat(".portafilter-", std::hex, random(), random(), ".tmp");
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
  StagedFiles file;
  PF_RETURN_IF_ERROR(file.Add(path, pieces));
  return file.Commit();
}

StagedFiles::~StagedFiles() {
  for (const File& file : files_) {
    if (!file.temporary.empty()) unlink(file.temporary.c_str());
    if (!file.backup.empty()) unlink(file.backup.c_str());
  }
}

Status StagedFiles::Add(const std::string& path, Pieces pieces) {
  return CatchExceptions([&] { return Stage(path, pieces); })
      .WithContext("cannot write '", path, "'");
}

Status StagedFiles::Stage(const std::string& path, Pieces pieces) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return LastError();
  const fs::path target = FollowLinks(path);
  if (exists) {
    if (!S_ISREG(old.st_mode)) return WriteDirectly({path, O_WRONLY}, pieces);
    if (NamesDescriptor(target)) {
      return WriteDirectly(OpenDescriptor(target), pieces);
    }
    // A rename would replace a read-only file too.
    if (access(path.c_str(), W_OK) != 0) return LastError();
  }
  File staged = {path, target, UnusedNameBeside(target), exists};
  files_.reserve(files_.size() + 1);
  Descriptor file(staged.temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) return LastError();
  // Some file systems have no permissions, so this may fail harmlessly.
  if (exists) fchmod(file.get(), old.st_mode & 0777);
  Status status = WriteAll(file, pieces);
  if (status.ok()) status = fsync(file.get()) == 0 ? file.Close() : LastError();
  if (status.ok()) {
    files_.push_back(std::move(staged));
  } else {
    unlink(staged.temporary.c_str());
  }
  return status;
}

Status StagedFiles::Commit() {
  for (size_t i = 0; i < files_.size(); ++i) {
    File& file = files_[i];
    // A later file may still fail. Not every file system has hard links.
    if (file.existed && i + 1 < files_.size()) {
      file.backup = file.temporary + ".old";
      if (link(file.target.c_str(), file.backup.c_str()) != 0) {
        file.backup.clear();
      }
    }
    if (rename(file.temporary.c_str(), file.target.c_str()) != 0) {
      Status failure =
          LastError().WithContext("cannot write '", file.path, "'");
      for (File& done : std::span(files_).first(i)) {
        if (Restore(done)) continue;
        failure = IoError(failure, "; '", done.path, "' is already replaced");
      }
      return failure;
    }
    file.temporary.clear();
  }
  return OkStatus();
}

bool StagedFiles::Restore(File& file) {
  if (!file.existed) return unlink(file.target.c_str()) == 0;
  // If this fails, the backup is the only copy, and must stay.
  const std::string backup = std::exchange(file.backup, {});
  return rename(backup.c_str(), file.target.c_str()) == 0;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  const bool has_first = stat(a.c_str(), &first) == 0;
  const bool has_second = stat(b.c_str(), &second) == 0;
  if (has_first || has_second) {
    return has_first && has_second && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino && !S_ISCHR(first.st_mode);
  }
  std::error_code error;
  const fs::path one = fs::absolute(FollowLinks(a), error);
  const fs::path other = fs::absolute(FollowLinks(b), error);
  return one.has_filename() && one.filename() == other.filename() &&
         fs::equivalent(one.parent_path(), other.parent_path(), error);
}

}  // namespace portafilter
