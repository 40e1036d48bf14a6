// Living in a host. This program has protobuf, glog and gflags of its own, and
// a net.proto of the plugin's very name, and it exports them all. The plugin
// must not use them.
#include <portafilter.h>

#include <latch>
#include <thread>

#include "core/thread_owned.h"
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

// Tells LeakSanitizer that the last one is left on purpose.
void* volatile last_resource = nullptr;

struct Resource {
  Resource() { last_resource = this; }
  ~Resource() { std::fputs("freed;", stderr); }
};

void UseResource() { thread_local ThreadOwned<Resource> resource; }

// As PyTorch does with the threads of its backward passes.
void ExitWithAThreadPool() {
  std::thread(UseResource).join();
  static std::jthread pool;
  static std::latch used(1);
  pool = std::jthread([](const std::stop_token& stop) {
    UseResource();
    used.count_down();
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  used.wait();
  std::exit(0);
}

TEST(IsolationDeathTest, AThreadThatEndsDuringExitFreesNothing) {
  EXPECT_EXIT(ExitWithAThreadPool(), testing::ExitedWithCode(0), "^freed;$");
}

}  // namespace
}  // namespace portafilter
