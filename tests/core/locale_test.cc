// A host may set any locale, and tuning keys must not change with it.
#include <locale>
#include <sstream>
#include <string>
#include <vector>

#include "core/strings.h"
#include "glog/logging.h"
#include "gtest/gtest.h"

namespace portafilter {
namespace {

class GermanNumbers final : public std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

class LocaleTest : public testing::Test {
 protected:
  ~LocaleTest() override { std::locale::global(previous_); }

 private:
  std::locale previous_ = std::locale::global(
      std::locale(std::locale::classic(), new GermanNumbers));
};

TEST_F(LocaleTest, TextIgnoresTheHostsLocale) {
  std::ostringstream hosts;
  hosts << 1024.5;
  ASSERT_EQ(hosts.str(), "1.024,5");

  EXPECT_EQ(StrCat("c", 2048, " ", 1024.5), "c2048 1024.5");
  EXPECT_EQ(StrJoin(std::vector{1000, 4096}, "x"), "1000x4096");
  EXPECT_EQ(FormatBytes(1536), "1.5 KiB");
  EXPECT_EQ(ParseDouble("1024.5"), 1024.5);
}

TEST_F(LocaleTest, SoDoesTheLog) {
  std::string line;
  LOG_TO_STRING(INFO, &line) << "workspace=" << 4096;
  EXPECT_EQ(line, "workspace=4096");
}

}  // namespace
}  // namespace portafilter
