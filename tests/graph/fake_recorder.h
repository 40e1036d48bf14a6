// Plays CUDA graph capture on the CPU. As on a GPU, recorded work does not run,
// and a replay uses the addresses and shapes that were recorded.
#ifndef PORTAFILTER_TESTS_GRAPH_FAKE_RECORDER_H_
#define PORTAFILTER_TESTS_GRAPH_FAKE_RECORDER_H_

#include "core/registry.h"
#include "graph/runtime/segment.h"

namespace portafilter {

class FakeRecorder {
 public:
  FakeRecorder();

  // The built-in operators, which queue their work on a stream that records.
  const Registry& registry() const { return registry_; }
  Recorder recorder(bool in_first_run = false);

  int operators_made = 0;
  int recordings = 0;
  bool refuses = false;

 private:
  Registry registry_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_GRAPH_FAKE_RECORDER_H_
