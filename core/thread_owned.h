// For thread_local objects that hold CUDA's, cuDNN's or cuBLASLt's resources.
#ifndef PORTAFILTER_CORE_THREAD_OWNED_H_
#define PORTAFILTER_CORE_THREAD_OWNED_H_

#include <atomic>
#include <cstdlib>
#include <utility>

namespace portafilter {

// Destroys its value when the thread ends, unless the process is exiting. Hosts
// join their threads in static destructors, when those libraries may have gone.
template <typename T>
class ThreadOwned {
 public:
  template <typename... Arguments>
  explicit ThreadOwned(Arguments&&... arguments)
      : value_(new T(std::forward<Arguments>(arguments)...)) {
    // Handlers run last first. So this one, unlike an earlier thread's, is sure
    // to run before whatever owns this thread is destroyed.
    std::atexit([] { exiting_ = true; });
  }
  ~ThreadOwned() {
    if (!exiting_) delete value_;
  }
  ThreadOwned(const ThreadOwned&) = delete;
  ThreadOwned& operator=(const ThreadOwned&) = delete;

  T& operator*() { return *value_; }

 private:
  static inline std::atomic<bool> exiting_ = false;
  T* value_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_THREAD_OWNED_H_
