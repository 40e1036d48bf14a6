// Test data, and comparing results with it.
#ifndef PORTAFILTER_TESTS_SUPPORT_VALUES_H_
#define PORTAFILTER_TESTS_SUPPORT_VALUES_H_

#include <cstdint>
#include <random>
#include <vector>

#include "core/data_type.h"
#include "gtest/gtest.h"

namespace portafilter {

using Values = std::vector<double>;

inline constexpr DataType kFloatTypes[] = {
    DataType::kFloat32, DataType::kFloat64, DataType::kFloat16,
    DataType::kBFloat16};

// The same numbers for a seed with any standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t Between(int64_t least, int64_t most);
  bool OneIn(int count) { return Between(1, count) == 1; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  // In [-1, 1], and exact in the float `type`.
  Values Uniform(int64_t count, DataType type);

 private:
  std::mt19937_64 engine_;
};

// The most by which rounding to the float `type` changes a value, relatively.
double UnitRoundoff(DataType type);

// Whether each value is within tolerance * max(1, largest |expected|). A NaN
// matches only a NaN.
testing::AssertionResult AllNear(const Values& actual, const Values& expected,
                                 double tolerance);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_VALUES_H_
