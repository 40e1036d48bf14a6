#include "tests/support/values.h"

#include <algorithm>
#include <cmath>

namespace portafilter {

int64_t Random::Between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(engine_() %
                                      static_cast<uint64_t>(most - least + 1));
}

Values Random::Uniform(int64_t count, DataType type) {
  Values values(count);
  DispatchFloat(type, [&]<typename T>(T) {
    for (double& value : values) {
      const double drawn = static_cast<double>(engine_() >> 11) * 0x1p-52 - 1;
      value = T(static_cast<Accumulator<T>>(drawn));
    }
  });
  return values;
}

double UnitRoundoff(DataType type) {
  switch (type) {
    case DataType::kFloat64:
      return 0x1p-53;
    case DataType::kFloat16:
      return 0x1p-11;
    case DataType::kBFloat16:
      return 0x1p-8;
    default:
      return 0x1p-24;
  }
}

testing::AssertionResult AllNear(const Values& actual, const Values& expected,
                                 double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << actual.size() << " values, not " << expected.size();
  }
  double largest = 1;
  for (const double value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] ||
        (std::isnan(actual[i]) && std::isnan(expected[i])) ||
        std::abs(actual[i] - expected[i]) <= tolerance * largest) {
      continue;
    }
    return testing::AssertionFailure()
           << "value " << i << " of " << actual.size() << " is " << actual[i]
           << ", not " << expected[i] << " +- " << tolerance * largest;
  }
  return testing::AssertionSuccess();
}

}  // namespace portafilter
