// Seeded layers on exact data, through the C interface, compared in full.
#include <portafilter.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/cuda/stream.h"
#include "tests/hosts/host.h"
#include "tests/operators/conv/sweep/integer_layer.h"
#include "tests/support/conv_reference.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

int64_t Setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return ParseInt(text == nullptr ? "" : text).value_or(otherwise);
}

// One layer in 40 is large.
SweepCase DrawForGpu(int64_t seed) {
  return DrawCase(seed, seed % 40 == 39 ? 2e10 : 2e9);
}

// cudaFree would make the threads wait for each other.
void* AllocateOnStream(void* /*self*/, pf_device /*device*/, void* stream,
                       size_t bytes) {
  void* memory = nullptr;
  return PF_CUDA(cudaMallocAsync, &memory, bytes, static_cast<Stream>(stream))
                 .ok()
             ? memory
             : nullptr;
}

void ReleaseOnStream(void* /*self*/, pf_device /*device*/, void* stream,
                     void* memory, size_t /*bytes*/) {
  EXPECT_OK(PF_CUDA(cudaFreeAsync, memory, static_cast<Stream>(stream)));
}

Shape OfAxes(const SweepCase& test,
             const std::function<int64_t(const ConvAxis&, int)>& value) {
  Shape values;
  for (int a = 3 - test.rank; a < 3; ++a)
    values.push_back(value(test.problem.geometry.axes[a], a));
  return values;
}

Shape OfAxes(const SweepCase& test, int64_t ConvAxis::*field) {
  return OfAxes(test,
                [&](const ConvAxis& axis, int /*a*/) { return axis.*field; });
}

std::string DefinitionOf(const SweepCase& test) {
  const ConvProblem& problem = test.problem;
  const ConvPolicy& policy = test.policy;
  const auto list = [](const char* name, const Shape& values) {
    return StrCat(" ", name, "=[", StrJoin(values, ":"), "]");
  };
  Shape pads = OfAxes(test, &ConvAxis::pad);
  pads.insert(pads.end(), test.tail_pads.end() - test.rank,
              test.tail_pads.end());
  std::string args = StrCat(
      "order=", problem.order == Order::kNchw ? "NCHW" : "NHWC",
      " group=", problem.geometry.groups,
      list("kernels", OfAxes(test, &ConvAxis::kernel)),
      list("strides", OfAxes(test, &ConvAxis::stride)),
      list("dilations", OfAxes(test, &ConvAxis::dilation)), list("pads", pads),
      list("force_algo", {policy.forced.begin(), policy.forced.end()}),
      " exhaustive_search=", policy.search,
      " deterministic=", policy.deterministic,
      " enable_tensor_core=", policy.tensor_cores);
  if (test.transposed) {
    args += list("adjs", OfAxes(test, [&](const ConvAxis& axis, int a) {
                   return test.tail_pads[a] - axis.tail();
                 }));
  }
  if (policy.float16_compute) args += " float16_compute=1";
  if (policy.limit_is_stated) {
    args += StrCat(" ws_nbytes_limit=",
                   static_cast<int64_t>(policy.workspace_limit));
  }
  if (!policy.solver.empty()) args += " solver=" + policy.solver;
  const std::string type = test.transposed ? "ConvTranspose" : "Conv";
  if (!test.is_gradient()) {
    return Op(
        type,
        StrCat("X,W", problem.bias ? ",b" : "", problem.residual ? ",r" : ""),
        "Y", args + ActivationArguments(problem.activation));
  }
  return Op(type + "Gradient", "X,W,dY",
            StrCat(problem.wgrad ? "dW," : "",
                   problem.has_bias_gradient() ? "db," : "",
                   problem.has_data_pass() ? "dX" : ""),
            StrCat(args, " no_gradient_to_filter=", !problem.wgrad,
                   " no_bias=", !problem.has_bias_gradient(),
                   " accumulate=", problem.accumulate,
                   " scale=", std::showpoint, problem.scale));
}

// A tensor's shape in the operator's order, with the strides of its own.
class View {
 public:
  View(const SweepCase& test, SweepTensor tensor) {
    const ConvProblem& problem = test.problem;
    const ConvGeometry& g = problem.geometry;
    if (tensor == kBias || tensor == kDb) {
      shape_ = {test.transposed ? g.channels : g.filters};
      strides_ = {1};
      return;
    }
    const bool is_filter = tensor == kW || tensor == kDw;
    const bool like_x = tensor == kX || (tensor != kY && problem.dgrad());
    const Shape axes =
        OfAxes(test, is_filter ? &ConvAxis::kernel
                               : (like_x ? &ConvAxis::in : &ConvAxis::out));
    const Layout layout = {
        test.placements[tensor].order,
        is_filter ? g.group_channels() : (like_x ? g.channels : g.filters),
        NumElements(axes)};
    shape_ = {is_filter ? g.filters : g.batch};
    strides_ = {layout.channels * layout.positions};
    int64_t step = layout.positions * layout.position_stride();
    for (const int64_t size : axes) {
      shape_.push_back(size);
      strides_.push_back(step /= size);
    }
    const auto at = problem.order == Order::kNchw ? 1 : std::ssize(shape_);
    shape_.insert(shape_.begin() + at, layout.channels);
    strides_.insert(strides_.begin() + at, layout.channel_stride());
  }

  pf_tensor Of(void* data, DataType type) const {
    const pf_dtype dtype = {
        type == DataType::kBFloat16 ? uint8_t{PF_BFLOAT} : uint8_t{PF_FLOAT},
        static_cast<uint8_t>(8 * SizeOf(type)), 1};
    return {data,  {PF_CUDA, 0},  static_cast<int32_t>(shape_.size()),
            dtype, shape_.data(), strides_.data(),
            0};
  }

 private:
  Shape shape_;
  Shape strides_;
};

class GpuSweepTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK(PF_CUDA(cudaDeviceGetDefaultMemPool, &pool_, 0));
    ASSERT_OK(KeepInPool(uint64_t{4} << 30));
    const pf_allocator allocator = {nullptr, AllocateOnStream, ReleaseOnStream};
    const pf_runtime_options options = {sizeof(options), nullptr, &allocator};
    ASSERT_OK(Result(pf_runtime_create(&options, &runtime_)));
    ASSERT_OK(Result(pf_set_tuning_file("")));
    pf_set_log_sink(Hear, this);
  }

  void TearDown() override {
    if (runtime_ == nullptr) return;
    pf_set_log_sink(nullptr, nullptr);
    pf_runtime_destroy(runtime_);
    EXPECT_OK(KeepInPool(0));
    EXPECT_OK(PF_CUDA(cudaMemPoolTrimTo, pool_, 0));
  }

  // Returns whether the GPU is still usable.
  bool Sweep(SweepCase test, Stream stream) {
    Status status = RunAndCompare(test, stream);
    std::string forced =
        test.policy.forces_algorithm() ? "cudnn_numbered" : test.policy.solver;
    if (!forced.empty() &&
        status.message().ends_with(StrCat("[", PF_ERROR_UNSUPPORTED, "]")) &&
        status.message().find("failed its check") == std::string::npos) {
      // It does not take this layer, which then runs as usual.
      forced.clear();
      test.policy.solver.clear();
      test.policy.forced = ConvPolicy().forced;
      status = RunAndCompare(test, stream);
    }
    EXPECT_OK(status) << "seed " << test.seed << ": " << test.problem << " | "
                      << ToString(test.policy);
    const bool usable = CudaRuntime().Synchronize(stream).ok();
    const std::lock_guard lock(mutex_);
    ++counts_[status.ok() ? "right" : "wrong"];
    if (!forced.empty()) ++counts_[forced];
    return usable;
  }

  std::map<std::string, int> counts_;

 private:
  // The check may drop a plan of NVIDIA's. One of ours is a fault.
  static void Hear(void* self, int32_t /*severity*/, const char* message) {
    const std::string_view text = message;
    auto& test = *static_cast<GpuSweepTest*>(self);
    const std::lock_guard lock(test.mutex_);
    if (text.starts_with("dropped cudnn:") ||
        text.starts_with("dropped pointwise:")) {
      ++test.counts_["dropped"];
      std::cout << StrCat(text, "\n") << std::flush;
    } else {
      ADD_FAILURE() << text;
    }
  }

  Status KeepInPool(uint64_t bytes) const {
    return PF_CUDA(cudaMemPoolSetAttribute, pool_,
                   cudaMemPoolAttrReleaseThreshold, &bytes);
  }

  Status RunAndCompare(const SweepCase& test, Stream stream) const {
    const auto allocate = [&](size_t bytes) -> StatusOr<std::shared_ptr<void>> {
      void* memory = AllocateOnStream(nullptr, {}, stream, bytes);
      if (memory == nullptr)
        return OutOfMemory("no room for ", FormatBytes(bytes));
      return std::shared_ptr<void>(memory, [stream](void* block) {
        ReleaseOnStream(nullptr, {}, stream, block, 0);
      });
    };
    PF_ASSIGN_OR_RETURN(
        const IntegerLayer layer,
        IntegerLayer::Create({Device::Cuda(), stream}, test, allocate));
    std::vector<View> views;
    views.reserve(kTensorCount);
    const auto present = [&](std::initializer_list<SweepTensor> tensors) {
      std::vector<pf_tensor> list;
      for (const SweepTensor tensor : tensors) {
        if (layer.data(tensor) == nullptr) continue;
        list.push_back(views.emplace_back(test, tensor)
                           .Of(layer.data(tensor), test.problem.type));
      }
      return list;
    };
    const SweepTensor input = test.transposed ? kY : kX;
    const std::vector<pf_tensor> inputs =
        test.is_gradient() ? present({input, kW, test.transposed ? kX : kY})
                           : present({input, kW, kBias, kResidual});
    const std::vector<pf_tensor> outputs = present({kDw, kDb, kOut});

    const std::string in_net = DefinitionOf(test);
    const size_t open = in_net.find('{') + 1;
    const std::string definition =
        in_net.substr(open, in_net.rfind('}') - open);
    pf_op* made = nullptr;
    PF_RETURN_IF_ERROR(
        Result(pf_op_create(runtime_, Bytes(definition), {PF_CUDA, 0}, &made)));
    const std::unique_ptr<pf_op, decltype(&pf_op_destroy)> op(made,
                                                              pf_op_destroy);
    PF_RETURN_IF_ERROR(
        Result(pf_op_run(made, inputs.data(), inputs.size(), outputs.data(),
                         outputs.size(), stream)));
    return layer.Compare();
  }

  cudaMemPool_t pool_ = nullptr;
  pf_runtime* runtime_ = nullptr;
  std::mutex mutex_;
};

SweepCase CaseOf(std::string_view text, size_t limit = kDefaultWorkspaceLimit) {
  SweepCase test = {
      .problem = *ParseProblem(text),
      .policy = {.workspace_limit = limit, .limit_is_stated = true}};
  const ConvProblem& problem = test.problem;
  test.rank = problem.geometry.rank();
  for (int a = 0; a < 3; ++a) test.tail_pads[a] = problem.geometry.axes[a].pad;
  test.placements.fill({problem.order, problem.alignment % kMaxAlignment});
  return test;
}

// On these, cuDNN's first choice or a kernel of ours has been wrong.
std::vector<SweepCase> HardLayers() {
  std::vector<SweepCase> cases;
  for (const char* layer : {
           "f16 nchw n63 c25 k128 i16 o22 f9 s4 d9 p72",
           "f32 nchw n2908 c64 k80 g4 i3x3 o1x1 f3x3",
           "f32 nchw n4100 c48 k72 i5x5 o1x1 f5x5",
           "f32 nhwc n1709 c1 k5 i7x14 o2x4 s4x4",
           "f16 nhwc n16 c1984 k64 i4x32 o4x32 f3x3 p1x1 a2",
           "f16 nhwc n1 c8 k135 i50x12x64 o25x6x32 f7x7x7 s2x2x2 p3x3x3 a4",
           "f32 nhwc n10 c1304 k160 i10x10 o3x3 f3x3 s4x4 p1x1 a4",
           "bf16 nhwc n9 c111 k136 i65x65 o65x65",
           "bf16 nhwc n8 c16 k128 i43x43 o43x43",
           "bf16 nhwc n10 c80 k544 g2 i6x176 o6x176 f3x3 p1x1",
           "f32 nhwc n8 c136 k317 i1354 o455 f9 s3 d3 p17",
           "f32 nchw n1 c104 k144 i84x89 o87x105 f6x4 d1x6 p4x17",
           "bf16 nhwc n2 c264 k319 i4240 o4256 f4 d6 p17",
       }) {
    for (const char* passes : {"fprop+bias ", "dgrad+wgrad+sum_y "}) {
      cases.push_back(CaseOf(StrCat(passes, layer)));
      cases.push_back(CaseOf(StrCat(passes, layer), 8 << 20));
    }
  }
  return cases;
}

TEST_F(GpuSweepTest, HardLayersAreRightByRuleAndBySearch) {
  ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
  for (SweepCase test : HardLayers()) {
    ASSERT_TRUE(Sweep(test, stream.get()));
    test.policy.search = test.policy.workspace_limit == kDefaultWorkspaceLimit;
    ASSERT_TRUE(Sweep(test, stream.get()));
  }
}

TEST_F(GpuSweepTest, TheCheckAloneKeepsHardLayersRight) {
  const ScopedVariable off("PORTAFILTER_DENY_LIST", "off");
  ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
  for (SweepCase test : HardLayers()) {
    // Neither a plan nor a winner of the test above may serve.
    test.policy.workspace_limit -= 1;
    ASSERT_TRUE(Sweep(test, stream.get()));
  }
}

TEST_F(GpuSweepTest, EveryValueIsRight) {
  const int64_t first = Setting("PORTAFILTER_TEST_FIRST_SEED", 0);
  const int64_t count = Setting("PORTAFILTER_TEST_SEEDS", 1000);
  std::atomic<int64_t> next = first;
  std::vector<std::jthread> threads(
      Setting("PORTAFILTER_TEST_THREADS", std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
      for (int64_t seed = next++; seed < first + count; seed = next++) {
        if (!Sweep(DrawForGpu(seed), stream.get())) return;
        if (seed % 1000 == 999)
          std::cout << StrCat("at seed ", seed, "\n") << std::flush;
      }
    });
  }
  threads.clear();
  for (const auto& [name, times] : counts_)
    std::cout << name << ": " << times << "\n";
  EXPECT_EQ(counts_["right"], count);
}

}  // namespace
}  // namespace portafilter
