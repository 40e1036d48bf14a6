// The four operators under any policy, with infinities, and short of memory.
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>

#include "core/host_allocator.h"
#include "tests/operators/conv/layer.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class ConvReliabilityTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(ConvReliabilityTest);

StatusOr<int64_t> CountFromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  if (text == nullptr) return otherwise;
  const int64_t count = ParseInt(text).value_or(-1);
  if (count >= 0) return count;
  return InvalidArgument(name, " is '", text, "'; expected a whole number");
}

struct RandomPolicy {
  std::string args;
  double tolerance = 0;
  // A forced algorithm or solver may refuse a problem.
  bool forces = false;
};

RandomPolicy DrawPolicy(Random& random, const Layer& layer, Device device,
                        bool search) {
  const bool on_gpu = !device.is_cpu();
  const bool tensor_cores = !random.OneIn(3);
  RandomPolicy policy = {
      StrCat("enable_tensor_core=", tensor_cores,
             random.Pick({"", "", " ws_nbytes_limit=0", " ws_nbytes_limit=-1",
                          " ws_nbytes_limit=20000"})),
      ConvTolerance(layer.data_type, tensor_cores && on_gpu)};
  if (random.OneIn(8)) policy.args += " cudnn_state=1";
  if (search) {
    policy.args += " exhaustive_search=1";
    return policy;
  }
  if (random.OneIn(4)) policy.args += " deterministic=1";
  if (random.OneIn(8)) {
    // The matrix products. Algorithm 0 adds up gradients in their own type, and
    // the transforms have errors of another kind.
    const int least = SizeOf(layer.data_type) == 2 ? 1 : 0;
    for (const char* pass : {"fwd", "wgrad", "dgrad"}) {
      policy.args +=
          StrCat(" force_algo_", pass, "=", random.Between(least, 1));
    }
    policy.forces = true;
  } else if (random.OneIn(6)) {
    policy.args += StrCat(" solver=", random.Pick({"direct", "cudnn", "patches",
                                                   "via_nhwc", "batch_split"}));
    policy.forces = true;
  } else if (layer.data_type == DataType::kFloat16 && !layer.transposed &&
             random.OneIn(4)) {
    policy.args += " float16_compute=1";
    if (on_gpu) policy.tolerance = 0.05;
  }
  return policy;
}

// PORTAFILTER_TEST_SEEDS says how many, and PORTAFILTER_TEST_FIRST_SEED which.
TEST_P(ConvReliabilityTest, RandomProblemsUnderRandomPolicies) {
  constexpr int kSeedsPerSearch = 200;
  ASSERT_OK_AND_ASSIGN(const int64_t first,
                       CountFromEnvironment("PORTAFILTER_TEST_FIRST_SEED", 0));
  ASSERT_OK_AND_ASSIGN(const int64_t count,
                       CountFromEnvironment("PORTAFILTER_TEST_SEEDS", 200));
  int refusals = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    // Other tests have the small seeds.
    Random random(seed + (int64_t{1} << 32));
    const Layer layer = RandomLayer(random);
    const ConvProblem problem = RandomPartOf(layer, random);
    RandomPolicy policy =
        DrawPolicy(random, layer, device(), seed % kSeedsPerSearch == 0);
    if (policy.forces && RunLayer(device(), layer, problem,
                                  RandomInputs(problem, random), policy.args)
                                 .status.code() == StatusCode::kUnsupported) {
      ++refusals;
      policy = {"", ConvTolerance(layer.data_type, !device().is_cpu())};
    }
    EXPECT_TRUE(
        LayerIsRight(device(), layer, problem, policy.args, policy.tolerance))
        << "seed " << seed;
  }
  RecordProperty("forced_and_refused", refusals);
}

// A sum may turn an infinity into a NaN, so the two count alike.
void MakeInfinitiesNan(Values& values) {
  for (double& value : values) {
    if (std::isinf(value)) value = NAN;
  }
}

TEST_P(ConvReliabilityTest, AnInfinityReachesItsOutputsAndNoOtherSample) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Layer layer = RandomLayer(random);
    const ConvProblem problem = layer.Forward();
    ConvInputs inputs = RandomInputs(problem, random);
    Values& input = layer.transposed ? inputs.y : inputs.x;
    input[input.size() / layer.geometry.batch - 1] = INFINITY;
    Expected expected = ReferenceResults(problem, inputs).out;
    LayerRun run = RunLayer(device(), layer, problem, inputs, "");
    ASSERT_OK(run.status);
    MakeInfinitiesNan(expected.values);
    MakeInfinitiesNan(run.out);
    EXPECT_TRUE(Matches(run.out, expected, ConvTolerance(problem.type, true),
                        run.out.size() / layer.geometry.batch))
        << problem;
  }
}

// Refuses one request, and passes the others on to the library's allocator.
class FailingAllocator final : public HostAllocator {
 public:
  explicit FailingAllocator(int refused) : refused_(refused) {}

  void* Allocate(const Context& context, size_t bytes) const override {
    if (requests_++ == refused_) return nullptr;
    const HostAllocatorScope own(nullptr, context);
    const auto block =
        RuntimeOf(context.device).Allocate(context.device.index, bytes);
    if (!block.ok()) return nullptr;
    blocks_[block->get()] = *block;
    return block->get();
  }

  void Release(const Context& /*context*/, void* memory,
               size_t /*bytes*/) const override {
    EXPECT_EQ(blocks_.erase(memory), 1U);
  }

  bool has_refused() const { return requests_ > refused_; }
  size_t blocks_in_use() const { return blocks_.size(); }

 private:
  int refused_;
  mutable int requests_ = 0;
  mutable std::map<void*, std::shared_ptr<void>> blocks_;
};

// Each run must be right, or say that memory ran out and leave the next right.
void RunGradientTwice(Device device, const Layer& layer,
                      const std::string& args,
                      const std::shared_ptr<HostAllocator>& allocator) {
  Random random(1);
  const ConvInputs inputs = RandomInputs(layer.Backward(), random);
  const ExpectedResults expected = ReferenceResults(layer.Backward(), inputs);
  TestNet net(device);
  net.Feed("X", layer.InputShape(), inputs.x, layer.data_type);
  net.Feed("W", layer.FilterShape(), inputs.w, layer.data_type);
  net.Feed("dY", layer.OutputShape(), inputs.y, layer.data_type);
  const auto run = [&] {
    const HostAllocatorScope scope(allocator, {device});
    return net.Run(Op("ConvGradient", "X,W,dY", "dW,db,dX", layer.args + args));
  };
  const auto expect_right = [&] {
    const double tolerance = ConvTolerance(layer.data_type, true);
    EXPECT_TRUE(Matches(net.Fetch("dX"), expected.out, tolerance));
    EXPECT_TRUE(Matches(net.Fetch("dW"), expected.dw, tolerance));
    EXPECT_TRUE(Matches(net.Fetch("db"), expected.db, tolerance));
  };
  for (int round = 0; round < 2; ++round) {
    if (const Status status = run(); !status.ok()) {
      EXPECT_EQ(status.code(), StatusCode::kOutOfMemory) << status;
      EXPECT_ERROR(status, "allocator has no");
      ASSERT_OK(run());
    }
    expect_right();
  }
}

TEST_P(ConvReliabilityTest, EachAllocationFailsInTurn) {
  int64_t size = 5;
  for (const char* args :
       {"", "deterministic=1", "exhaustive_search=1 solver=direct"}) {
    ++size;
    int refused = 0;
    for (bool more = true; more && !HasFailure(); ++refused) {
      SCOPED_TRACE(StrCat("allocation ", refused, " with '", args, "'"));
      const auto allocator = std::make_shared<FailingAllocator>(refused);
      // A new shape each time, so that no plan is known yet.
      RunGradientTwice(
          device(),
          SquareLayer(false, 2 + refused, 16, size, 3, DataType::kFloat16),
          args, allocator);
      EXPECT_EQ(allocator->blocks_in_use(), 0U);
      more = allocator->has_refused();
    }
    EXPECT_GT(refused, 3) << "the three outputs alone take three";
  }
}

}  // namespace
}  // namespace portafilter
