// What the C interface promises of streams, CUDA graphs and caches.
#include <portafilter.h>

#include <filesystem>
#include <string>
#include <thread>

#include "core/cuda/stream.h"
#include "gmock/gmock.h"
#include "tests/hosts/host.h"

namespace portafilter {
namespace {

// The copies of `via_nhwc` need a workspace.
constexpr char kConv[] =
    "type: 'Conv' input: ['X', 'W'] output: 'Y' arg { name: 'kernel' i: 2 } ";
constexpr char kViaNhwc[] = "arg { name: 'solver' s: 'via_nhwc' }";

class HostGpuTest : public HostTest {
 protected:
  struct Layer {
    Status Run(const std::shared_ptr<pf_op>& op, Stream stream = nullptr) {
      return HostTest::Run(op, {x.view(), w.view()}, {y.view()}, stream);
    }
    bool IsRight(Stream stream = nullptr) const {
      return y.Read(stream) == Floats(32, 64);
    }

    Shape x_strides;
    HostArray x{device(), {1, 8, 3, 3}, Floats(72, 1), x_strides};
    HostArray w{device(), {8, 8, 2, 2}, Floats(256, 2)};
    HostArray y{device(), {1, 8, 2, 2}};
  };
};
INSTANTIATE_TEST_SUITE_P(, HostGpuTest, testing::Values(Device::Cuda()),
                         DeviceTest::Name);

// A capture fails if anything in it waits or allocates.
TEST_P(HostGpuTest, TheSteadyStateCanBeCapturedAndOutlivesTheCaches) {
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(StrCat(kConv, kViaNhwc)));
  ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
  Layer warm_up = {{0, 1, 8, 24}}, layer = {{0, 1, 8, 24}};
  ASSERT_OK(warm_up.Run(op, stream.get()));
  ASSERT_OK_AND_ASSIGN(const auto graph, CaptureGraph(stream.get(), [&] {
                         return layer.Run(op, stream.get());
                       }));
  EXPECT_FALSE(layer.IsRight(stream.get()));
  ASSERT_OK(Result(pf_release_caches()));
  ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), stream.get()));
  EXPECT_TRUE(layer.IsRight(stream.get()));
}

TEST_P(HostGpuTest, ASessionCanBeCaptured) {
  Layer layer;
  HostArray zeros(device(), {1, 8, 3, 3}, Floats(72, 0));
  const std::string def = StrCat("op {", kConv, "}");
  const pf_named_tensor w = {"W", layer.w.view()};
  const pf_net_options options = {sizeof(options), {}, &w, 1};
  pf_net* net = nullptr;
  pf_session* session = nullptr;
  ASSERT_OK(Result(pf_net_create(runtime_.get(), Bytes(def), &options,
                                 DlpackDevice(device()), nullptr, &net)));
  ASSERT_OK(Result(pf_session_create(net, &session)));
  const std::shared_ptr<pf_session> owner(session, pf_session_destroy);
  pf_net_destroy(net);

  ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
  const auto run = [&](HostArray& input) {
    const pf_named_tensor x = {"X", input.view()};
    PF_RETURN_IF_ERROR(Result(pf_session_run(session, &x, 1, stream.get())));
    pf_tensor y;
    PF_RETURN_IF_ERROR(Result(pf_session_output(session, "Y", &y)));
    const pf_tensor to = layer.y.view();
    return Result(pf_copy(runtime_.get(), &y, &to, stream.get()));
  };
  ASSERT_OK(run(zeros));
  ASSERT_OK_AND_ASSIGN(const auto graph, CaptureGraph(stream.get(), [&] {
                         return run(layer.x);
                       }));
  EXPECT_FALSE(layer.IsRight(stream.get()));
  ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), stream.get()));
  EXPECT_TRUE(layer.IsRight(stream.get()));
}

// A wait for the whole device, as in cudaDeviceSynchronize, would break it.
TEST_P(HostGpuTest, AThreadsWholeLifeSparesAnotherThreadsCapture) {
  ASSERT_OK_AND_ASSIGN(const auto captured, CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
  for (const bool hosts_memory : {false, true}) {
    if (hosts_memory) UseAllocator();
    // Its strides make the operator keep a copy of X until it is destroyed.
    Layer layer = {{0, 1, 8, 24}};
    HostArray row(device(), {1, 8}, Floats(8, 1)), product(device(), {1, 8});
    HostArray matrix(device(), {8, 8}, Floats(64, 1));
    HostArray bias(device(), {8}, Floats(8, 1));
    const auto search_and_end = [&] {
      for (const char* solver : {"cudnn", "via_nhwc"}) {
        ASSERT_OK_AND_ASSIGN(
            const auto op,
            MakeOp(StrCat(kConv, "arg { name: 'exhaustive_search' i: 1 } ",
                          "arg { name: 'solver' s: '", solver, "' } ",
                          "arg { name: 'ws_nbytes_limit' i: ",
                          7654321 + hosts_memory, " }")));
        EXPECT_OK(layer.Run(op, stream.get()));
      }
      ASSERT_OK_AND_ASSIGN(
          const auto fc,
          MakeOp("type: 'FC' input: ['X', 'W', 'b'] output: 'Y'"));
      EXPECT_OK(Run(fc, {row.view(), matrix.view(), bias.view()},
                    {product.view()}, stream.get()));
    };
    EXPECT_OK(CaptureGraph(
        captured.get(),
        [&] {
          std::thread(search_and_end).join();
          return OkStatus();
        },
        cudaStreamCaptureModeThreadLocal));
    EXPECT_TRUE(layer.IsRight(stream.get()));
  }
}

TEST_P(HostGpuTest, ReleasesTheWorkspacesOfOtherThreads) {
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(StrCat(kConv, kViaNhwc)));
  for (int round = 0; round < 2; ++round) {
    Layer layer;
    ASSERT_OK(layer.Run(op));
    EXPECT_GT(pf_workspace_bytes(), 0);
    std::thread([] { EXPECT_OK(Result(pf_release_caches())); }).join();
    EXPECT_EQ(pf_workspace_bytes(), 0);
    EXPECT_TRUE(layer.IsRight());
  }
}

TEST_P(HostGpuTest, BorrowsTheWorkspaceFromTheHostsAllocator) {
  UseAllocator();
  ASSERT_OK(Result(pf_release_caches()));
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(StrCat(kConv, kViaNhwc)));
  Layer layer;
  ASSERT_OK(layer.Run(op));
  const int before = allocator_.allocations;
  ASSERT_OK(layer.Run(op));
  EXPECT_EQ(allocator_.allocations, before + 1);
  EXPECT_THAT(allocator_.lent, testing::IsEmpty());
  EXPECT_EQ(pf_workspace_bytes(), 0);
  EXPECT_TRUE(layer.IsRight());
}

TEST_P(HostGpuTest, PreparingSearchesIntoTheHostsTuningFile) {
  UseAllocator();
  const std::string path =
      StrCat(testing::TempDir(), "/portafilter_host_tuning_", getpid());
  ASSERT_OK_AND_ASSIGN(
      const auto op,
      MakeOp(StrCat(kConv, "arg { name: 'exhaustive_search' i: 1 }")));
  Layer layer;
  const pf_tensor inputs[] = {layer.x.view(), layer.w.view()};
  EXPECT_OK(Result(pf_set_tuning_file(path.c_str())));
  EXPECT_OK(Result(pf_op_prepare(op.get(), inputs, 2, nullptr)));
  EXPECT_TRUE(std::filesystem::remove(path));
  EXPECT_OK(layer.Run(op));
  EXPECT_OK(Result(pf_set_tuning_file(nullptr)));
  EXPECT_FALSE(std::filesystem::remove(path)) << "it searched again";
  std::filesystem::remove(path + ".lock");
  EXPECT_THAT(allocator_.lent, testing::IsEmpty());
  EXPECT_TRUE(layer.IsRight());
}

}  // namespace
}  // namespace portafilter
