// Runs nets written as text, with values in and out as doubles.
#ifndef PORTAFILTER_TESTS_SUPPORT_TEST_NET_H_
#define PORTAFILTER_TESTS_SUPPORT_TEST_NET_H_

#include <memory>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"
#include "tests/support/values.h"

namespace portafilter {

class NetDef;

const Registry& BuiltinRegistry();

// One operator of a text net, from a short form:
//   Op("Conv", "X,W", "Y", "kernels=[3:3] group=2 order=NHWC scale=0.5")
// A value's spelling decides its field: i, f, s, ints or floats.
std::string Op(const std::string& type, const std::string& inputs,
               const std::string& outputs, const std::string& args = "");

// Fails the test if the text does not parse. Callers include net.pb.h.
NetDef ParseNet(const std::string& text);

// A workspace on one device. Feeding and fetching fail the test on error.
class TestNet {
 public:
  explicit TestNet(Device device, const Registry& registry = BuiltinRegistry())
      : device_(device), registry_(registry) {}

  void Feed(const std::string& blob, const Shape& shape, const Values& values,
            DataType type = DataType::kFloat32);

  // Makes the net, runs it once and waits for it.
  Status Run(const std::string& text);

  // Runs what the gradient maker emits for the one operator in `text`.
  Status RunGradientOf(const std::string& text);

  Values Fetch(const std::string& blob) const;
  Shape ShapeOf(const std::string& blob) const;

  Workspace& workspace() { return workspace_; }

 private:
  Status RunDefinition(const NetDef& def);

  Device device_;
  const Registry& registry_;
  Workspace workspace_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_TEST_NET_H_
