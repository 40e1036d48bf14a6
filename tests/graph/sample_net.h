// A net with random inputs, and what it computes as it is written.
#ifndef PORTAFILTER_TESTS_GRAPH_SAMPLE_NET_H_
#define PORTAFILTER_TESTS_GRAPH_SAMPLE_NET_H_

#include <map>
#include <string>

#include "core/workspace.h"
#include "proto/net.pb.h"
#include "tests/support/test_net.h"

namespace portafilter {

struct SampleNet {
  // With true float32 on a GPU.
  NetDef Def() const;

  // Values follow from the name, the shape and `seed`. They are in [-1, 1], or
  // positive for "var".
  Tensor Input(const std::string& blob, Device device = Device::Cpu()) const;
  Workspace Inputs(Device device = Device::Cpu()) const;

  // All blobs, after that many runs on the CPU.
  Workspace Reference(int runs = 1) const { return Reference(runs, Inputs()); }
  Workspace Reference(int runs, Workspace workspace) const;

  std::string text;
  std::map<std::string, Shape> shapes;
  DataType type = DataType::kFloat32;
  int seed = 0;
};

// Twelve operators on an X of [N, 4, 4, 4]. It has few names, so that blobs are
// overwritten, read twice and read late.
SampleNet RandomNet(Random& random);

// The same type and shape, and values as AllNear has it.
testing::AssertionResult Agree(const StatusOr<const Tensor*>& actual,
                               const StatusOr<const Tensor*>& expected,
                               double tolerance = 1e-5);

// "Conv Relu".
std::string TypesOf(const NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_GRAPH_SAMPLE_NET_H_
