// Collects what the library logs.
#ifndef PORTAFILTER_TESTS_SUPPORT_LOG_CAPTURE_H_
#define PORTAFILTER_TESTS_SUPPORT_LOG_CAPTURE_H_

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

#include "glog/logging.h"

namespace portafilter {

// While it lives, the log is as with --v=1 and goes here, not to stderr.
class LogCapture final : public google::LogSink {
 public:
  LogCapture() {
    FLAGS_v = 1;
    FLAGS_logtostderr = false;
    for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
      google::SetLogDestination(severity, "");
    }
    google::AddLogSink(this);
  }

  ~LogCapture() override {
    google::RemoveLogSink(this);
    FLAGS_logtostderr = true;
    FLAGS_v = 0;
  }

  using google::LogSink::send;
  void send(google::LogSeverity /*severity*/, const char* /*path*/,
            const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message,
            size_t size) override {
    const std::lock_guard lock(mutex_);
    lines_.emplace_back(message, size);
  }

  // Of the lines that hold `words`.
  int Count(const std::string& words) {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(std::count_if(
        lines_.begin(), lines_.end(), [&](const std::string& line) {
          return line.find(words) != std::string::npos;
        }));
  }

  std::string Last() {
    const std::lock_guard lock(mutex_);
    return lines_.empty() ? "" : lines_.back();
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> lines_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_LOG_CAPTURE_H_
