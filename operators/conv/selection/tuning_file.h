// Keeps the winners of searches from one process to the next.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_TUNING_FILE_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_TUNING_FILE_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "operators/conv/selection/choice.h"

namespace portafilter {

// $PORTAFILTER_TUNING_FILE, or a file in the user's cache folder. Empty if the
// variable is `off` or empty, or there is no such folder.
std::string DefaultTuningFilePath();

struct Winner {
  ConvChoice choice;
  std::string timed_on;  // As in tuning.proto.
};

// Any thread may call it, and processes may share a file. Trouble with the file
// costs a warning and nothing else.
class TuningFile {
 public:
  static constexpr int kMaxRecords = 10000;

  // With an empty path it finds and stores nothing. The oldest records make way
  // beyond `max_records`.
  explicit TuningFile(std::string path, int max_records = kMaxRecords)
      : path_(std::move(path)), max_records_(max_records) {}

  // Sees what other processes have stored since the last call.
  std::optional<Winner> Find(const std::string& key);

  void Store(const std::string& key, const Winner& winner);

 private:
  // Inode, size and time of change: a new version of the file differs in one.
  using Stamp = std::tuple<uint64_t, int64_t, int64_t, int64_t>;

  const std::string path_;
  const int max_records_;
  std::mutex mutex_;
  Stamp loaded_;
  std::map<std::string, Winner> records_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_TUNING_FILE_H_
