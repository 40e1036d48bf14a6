#include "operators/fused_norm/sweep_kernel.h"

#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

// Notes the plane that each element is taken for, and sums the indices.
template <int N>
struct NotingPass {
  static constexpr int kChannels = N;
  static constexpr int kRowsInFlight = 3;
  static constexpr bool kSums = true;
  using Row = int64_t;

  struct State {
    int64_t plane;
    int64_t runs;
  };

  State Begin(int64_t plane, int64_t /*at*/) const { return {plane, 0}; }
  Row Load(int64_t at) const {
    EXPECT_TRUE(at >= 0 && at * N < std::ssize(*notes)) << at;
    return at;
  }
  void Take(State& state, Row row, int64_t at) const {
    state.runs += row;
    for (int c = 0; c < N; ++c) notes->at(at * N + c) += 1 + state.plane + c;
  }
  SumPair Sums(const State& state, int c, int64_t count) const {
    return {static_cast<double>(state.runs * N + c * count),
            static_cast<double>(count)};
  }

  std::vector<int64_t>* notes;
};

template <int N>
void CheckSweep(const SweepShape& shape, int multiprocessors) {
  SCOPED_TRACE(
      StrCat(shape.samples, "x", shape.positions, "x", shape.channels));
  std::vector<int64_t> notes(shape.planes() * shape.positions);
  std::vector<SumPair> pairs(shape.planes() * shape.MostParts());
  const StatusOr<int64_t> parts = LaunchSweep(
      shape, NotingPass<N>{&notes}, pairs.data(), multiprocessors, nullptr);
  ASSERT_OK(parts.status());
  ASSERT_LE(*parts, shape.MostParts());
  std::vector<double> expected(shape.planes());
  for (int64_t i = 0; i < std::ssize(notes); ++i) {
    const int64_t sample = i / shape.channels / shape.positions;
    const int64_t plane = sample * shape.channels + i % shape.channels;
    ASSERT_EQ(notes[i], 1 + plane) << i;
    expected[plane] += static_cast<double>(i);
  }
  for (int64_t plane = 0; plane < shape.planes(); ++plane) {
    SumPair total = {};
    for (int64_t part = 0; part < *parts; ++part) {
      total.first += pairs[plane * *parts + part].first;
      total.second += pairs[plane * *parts + part].second;
    }
    ASSERT_EQ(total.first, expected[plane]) << plane;
    ASSERT_EQ(total.second, shape.positions) << plane;
  }
}

TEST(SweepKernelTest, TakesEveryElementOnceAndSumsEachPlane) {
  for (const int64_t runs : {1, 3, 18, 32, 33, 49, 84}) {
    for (const int64_t positions : {1, 7, 1301}) {
      CheckSweep<8>({1, positions, 8 * runs}, 5);
      CheckSweep<1>({3, positions, runs}, 7);
    }
  }
  CheckSweep<8>({9, 50, 16}, 2);
}

}  // namespace
}  // namespace portafilter
