// This program has protobuf, glog and gflags of its own, and a net.proto of the
// plugin's very name, and it exports them all. The plugin must not use them.
#include <portafilter.h>

#include "glog/logging.h"
#include "proto/net.pb.h"
#include "tests/hosts/host.h"

namespace portafilter {
namespace {

TEST(IsolationTest, ThePluginLeavesTheHostsLibrariesAlone) {
  pf_set_log_verbosity(2);
  EXPECT_EQ(FLAGS_v, 0);
  pf_set_log_verbosity(0);
  EXPECT_TRUE(FLAGS_logtostderr);

  OperatorDef def;
  def.set_type("Relu");
  def.add_input("X");
  def.add_output("Y");
  pf_runtime* runtime = nullptr;
  ASSERT_OK(Result(pf_runtime_create(nullptr, &runtime)));
  const pf_gradient* gradient = nullptr;
  ASSERT_OK(Result(pf_gradient_create(runtime, Bytes(def.SerializeAsString()),
                                      nullptr, 0, &gradient)));
  const auto [data, size] = gradient->operator_defs[0];
  ASSERT_TRUE(def.ParseFromArray(data, static_cast<int>(size)));
  EXPECT_EQ(def.type(), "ReluGradient");
  EXPECT_EQ(def.output(0), "X_grad");
  pf_gradient_destroy(gradient);
  pf_runtime_destroy(runtime);
}

}  // namespace
}  // namespace portafilter
