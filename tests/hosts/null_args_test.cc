// The readers of pf_args cannot return an error, and must not crash the host.
#include <portafilter.h>

#include "gtest/gtest.h"

namespace portafilter {
namespace {

TEST(NullArgsTest, HoldNoArgument) {
  EXPECT_EQ(pf_args_has(nullptr, "a"), 0);
  EXPECT_EQ(pf_args_int(nullptr, "a"), 0);
  EXPECT_EQ(pf_args_float(nullptr, "a"), 0);
  size_t size = 1;
  EXPECT_STREQ(pf_args_string(nullptr, "a", &size), "");
  EXPECT_EQ(size, 0U);
  size = 1;
  EXPECT_EQ(pf_args_ints(nullptr, "a", &size), nullptr);
  EXPECT_EQ(size, 0U);
  size = 1;
  EXPECT_EQ(pf_args_floats(nullptr, "a", &size), nullptr);
  EXPECT_EQ(size, 0U);
}

}  // namespace
}  // namespace portafilter
