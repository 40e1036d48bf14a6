#ifndef PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_THREADS_H_
#define PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_THREADS_H_

#include <latch>
#include <thread>
#include <vector>

namespace portafilter {

// Calls body(0) to body(count - 1), each on a new thread, all at once.
template <typename Body>
void OnThreads(int count, const Body& body) {
  std::latch start(count);
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      start.arrive_and_wait();
      body(index);
    });
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_OPERATORS_CONV_RELIABILITY_THREADS_H_
