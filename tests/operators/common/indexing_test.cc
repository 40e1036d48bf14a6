#include "operators/common/indexing.h"

#include "gtest/gtest.h"
#include "tests/support/values.h"

namespace portafilter {
namespace {

TEST(DivisorTest, AgreesWithDivisionOnBothSidesOfTheFastLimit) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  Random random(1);
  for (int bits = 0; bits <= 40; ++bits) {
    const int64_t power = int64_t{1} << bits;
    for (const int64_t d :
         {power, power + 1, 2 * power - 1, random.Between(power, 2 * power)}) {
      const int64_t last_multiple = (kLimit - 1) / d * d;
      for (const int64_t n :
           {int64_t{0}, d - 1, d, last_multiple, last_multiple + d - 1,
            kLimit - 1, kLimit, random.Between(0, kLimit), kMaxElements}) {
        int64_t quotient = n;
        ASSERT_EQ(WideDivisor(d).Peel(quotient), n % d) << n << " by " << d;
        ASSERT_EQ(quotient, n / d) << n << " by " << d;
      }
    }
  }
}

TEST(StridedIndexTest, ReachesOffsetsBeyond32Bits) {
  constexpr int64_t kRow = 3'000'000'000;
  StridedIndex index;
  index.AddOuterAxis(kRow, 1);
  index.AddOuterAxis(5, 0);
  index.AddOuterAxis(2, kRow);
  index.AddOuterAxis(3, 2 * kRow);
  EXPECT_EQ(index.count(), 30 * kRow);
  EXPECT_EQ(index.Offset(4 * kRow + 7), 7);
  EXPECT_EQ(index.Offset(30 * kRow - 1), 6 * kRow - 1);
}

}  // namespace
}  // namespace portafilter
