#include "hosts/c/log_sink.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <string>

#include "glog/logging.h"
#include "hosts/c/portafilter.h"

namespace portafilter {
namespace {

class HostSink final : public google::LogSink {
 public:
  // A program that links glog and this code statically has set up its own log.
  HostSink() : owns_log_(!google::IsGoogleLoggingInitialized()) {
    if (owns_log_) SilenceGlog();
    google::AddLogSink(this);
  }

  void Set(pf_log_sink sink, void* user_data) {
    const std::lock_guard lock(mutex_);
    sink_ = sink;
    user_data_ = user_data;
  }

  using google::LogSink::send;
  void send(google::LogSeverity severity, const char* /*path*/,
            const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message,
            size_t size) override {
    const std::string text(message, size);
    const std::lock_guard lock(mutex_);
    if (sink_ != nullptr) {
      sink_(user_data_, std::min<int32_t>(severity, PF_LOG_ERROR),
            text.c_str());
    } else if (owns_log_) {
      std::fprintf(stderr, "portafilter: %s\n", text.c_str());
    }
  }

 private:
  // This overrides the GLOG_ variables too, which are meant for the host's
  // copy.
  static void SilenceGlog() {
    FLAGS_logtostderr = FLAGS_logtostdout = FLAGS_alsologtostderr = false;
    FLAGS_stderrthreshold = google::GLOG_FATAL;
    FLAGS_minloglevel = FLAGS_v = 0;
    google::InitGoogleLogging("portafilter");
    for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
      google::SetLogDestination(severity, "");
    }
  }

  const bool owns_log_;
  std::mutex mutex_;
  pf_log_sink sink_ = nullptr;
  void* user_data_ = nullptr;
};

HostSink& TheSink() {
  static auto* const sink = new HostSink;
  return *sink;
}

}  // namespace

void StartLog() { TheSink(); }

}  // namespace portafilter

void pf_set_log_sink(pf_log_sink sink, void* user_data) {
  portafilter::TheSink().Set(sink, user_data);
}

void pf_set_log_verbosity(int32_t verbosity) {
  portafilter::StartLog();
  FLAGS_v = verbosity;
}
