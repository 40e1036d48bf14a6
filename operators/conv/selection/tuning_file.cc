#include "operators/conv/selection/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <system_error>

#include "core/io/file.h"
#include "core/log.h"
#include "proto/tuning.pb.h"

namespace portafilter {
namespace {

constexpr uint32_t kFormatVersion = 1;
constexpr const char* kMagic = "portafilter tuning";

ConvChoice FromProto(const TunedChoice& stored) {
  ConvChoice choice = {stored.solver(), stored.config()};
  for (const TunedChoice& inner : stored.inner()) {
    choice.inner.push_back(FromProto(inner));
  }
  return choice;
}

void ToProto(const ConvChoice& choice, TunedChoice& stored) {
  stored.set_solver(choice.solver);
  stored.set_config(choice.config);
  for (const ConvChoice& inner : choice.inner) {
    ToProto(inner, *stored.add_inner());
  }
}

// FNV-1a.
uint64_t Checksum(const TuningRecord& record) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : record.key() + record.choice().SerializeAsString()) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return hash;
}

template <typename Predicate>
void EraseRecords(TuningRecords& file, const Predicate& erase) {
  auto& records = *file.mutable_records();
  records.erase(std::remove_if(records.begin(), records.end(), erase),
                records.end());
}

// The intact records. InvalidArgument means that it is no tuning file at all.
StatusOr<TuningRecords> Load(const std::string& path) {
  TuningRecords file;
  if (access(path.c_str(), F_OK) != 0) return file;
  const StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) return IoError(bytes.status());
  if (bytes->empty()) return file;
  const bool whole = file.ParseFromString(*bytes);
  if (file.magic() != kMagic) {
    return InvalidArgument("it is corrupt, or not a tuning file");
  }
  if (file.format_version() > kFormatVersion) {
    return Unsupported("its format version, ", file.format_version(),
                       ", is from a later Portafilter");
  }
  const int count = file.records_size();
  EraseRecords(file, [](const TuningRecord& record) {
    return record.checksum() != Checksum(record);
  });
  if (!whole || file.records_size() < count) {
    WarnOnce(StrCat("the tuning file ", path,
                    " is corrupt in part; using its intact records"));
  }
  return file;
}

// Held until the result is destroyed. The lock has a file of its own, because
// writing replaces the tuning file.
StatusOr<std::shared_ptr<void>> Lock(const std::string& path) {
  const std::string name = path + ".lock";
  const int file = open(name.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0)
    return IoError("cannot open ", name, ": ", std::strerror(errno));
  std::shared_ptr<void> held(nullptr, [file](void*) { close(file); });
  while (flock(file, LOCK_EX) != 0) {
    if (errno != EINTR) {
      return IoError("cannot lock ", name, ": ", std::strerror(errno));
    }
  }
  return held;
}

Status Merge(const std::string& path, const std::string& key,
             const Winner& winner, int max_records) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // Locking reports a folder that could not be made.
  fs::create_directories(fs::path(path).parent_path(), ignored);
  if (const fs::file_status existing = fs::status(path, ignored);
      fs::exists(existing) &&
      (!fs::is_regular_file(existing) || access(path.c_str(), W_OK) != 0 ||
       (existing.permissions() & fs::perms::owner_write) == fs::perms::none)) {
    return IoError("it is read-only, or not a regular file");
  }
  PF_ASSIGN_OR_RETURN(const std::shared_ptr<void> lock, Lock(path));

  StatusOr<TuningRecords> file = Load(path);
  if (file.status().code() == StatusCode::kInvalidArgument) {
    // It may be something else of the user's, so it is kept.
    const std::string aside = path + ".corrupt";
    if (std::rename(path.c_str(), aside.c_str()) != 0) return file.status();
    WarnOnce(StrCat("moved the unreadable tuning file ", path, " to ", aside));
    file = TuningRecords();
  }
  if (!file.ok()) return file.status();

  file->set_magic(kMagic);
  file->set_format_version(kFormatVersion);
  EraseRecords(*file,
               [&](const TuningRecord& old) { return old.key() == key; });
  TuningRecord& record = *file->add_records();
  record.set_key(key);
  ToProto(winner.choice, *record.mutable_choice());
  record.set_timed_on(winner.timed_on);
  record.set_checksum(Checksum(record));
  file->mutable_records()->DeleteSubrange(
      0, std::max(0, file->records_size() - max_records));
  return WriteFileAtomically(path, file->SerializeAsString());
}

}  // namespace

std::string DefaultTuningFilePath() {
  if (const char* chosen = std::getenv("PORTAFILTER_TUNING_FILE")) {
    return ToLower(chosen) == "off" ? "" : chosen;
  }
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') {
    return StrCat(cache, "/portafilter/tuning.pb");
  }
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : StrCat(home, "/.cache/portafilter/tuning.pb");
}

std::optional<Winner> TuningFile::Find(const std::string& key) {
  struct stat info = {};
  if (path_.empty() || stat(path_.c_str(), &info) != 0) return std::nullopt;
  const Stamp stamp = {info.st_ino, info.st_size, info.st_ctim.tv_sec,
                       info.st_ctim.tv_nsec};
  const std::lock_guard lock(mutex_);
  if (stamp != loaded_) {
    loaded_ = stamp;
    records_.clear();
    const StatusOr<TuningRecords> file = Load(path_);
    if (!file.ok()) {
      WarnOnce(StrCat("ignoring the tuning file ", path_, ": ", file.status()));
      return std::nullopt;
    }
    for (const TuningRecord& record : file->records()) {
      records_[record.key()] = {FromProto(record.choice()), record.timed_on()};
    }
  }
  const auto found = records_.find(key);
  if (found == records_.end()) return std::nullopt;
  return found->second;
}

void TuningFile::Store(const std::string& key, const Winner& winner) {
  if (path_.empty()) return;
  const Status status = Merge(path_, key, winner, max_records_);
  if (!status.ok()) {
    WarnOnce(StrCat("cannot update the tuning file ", path_, ": ", status));
  }
}

}  // namespace portafilter
