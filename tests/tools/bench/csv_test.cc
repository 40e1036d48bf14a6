#include "tools/bench/csv.h"

#include "tests/support/log_capture.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

// "LINE:NAME=SIZE;" for each row, or the error.
std::string Read(const std::string& rows) {
  const auto read = ReadCsv("name,size\n" + rows, {"name", "size"});
  if (!read.ok()) return StrCat(read.status());
  std::string text;
  for (const auto& [line, fields] : *read) {
    text += StrCat(line, ":", fields.at("name"), "=", fields.at("size"), ";");
  }
  return text;
}

TEST(CsvTest, AQuotedHashStartsAName) {
  EXPECT_EQ(Read("\"#1 stem\",3\n # a 5\" note\n\"# a note, resaved\",\nb,4"),
            "2:#1 stem=3;5:b=4;");
}

TEST(CsvTest, WarnsOfACommentThatMayBeARow) {
  LogCapture log;
  EXPECT_EQ(Read("# a note\n#2,3\n"), "");
  EXPECT_EQ(log.Count("comment"), 1);
  EXPECT_EQ(log.Last(),
            "line 3 is skipped as a comment; if '#2' is a name, put it in "
            "double quotes");
}

TEST(CsvTest, QuotesSpanLinesButOpenOnlyAtAFieldsStart) {
  EXPECT_EQ(Read("\"two\nlines\",1\n5\" wide,2\n"),
            "2:two\nlines=1;4:5\" wide=2;");
  EXPECT_EQ(Read("a,1\n\"b,2\nc,3\n"),
            "line 3 opens a quote that never closes");
}

TEST(CsvTest, WrittenTextReadsBack) {
  for (const char* name : {"plain", "#1", "a,b", "a \"b\"", "a\nb", "a=b"}) {
    EXPECT_EQ(Read(CsvText(name) + ",1"), StrCat("2:", name, "=1;"));
  }
}

TEST(CsvTest, WrittenTextIsNeverAFormula) {
  for (const char* name : {"=1+1", "+1", "-1", "@A1"}) {
    EXPECT_EQ(CsvText(name), StrCat("'", name));
  }
  EXPECT_EQ(CsvText("=SUM(1,2)"), "\"'=SUM(1,2)\"");
  // Some spreadsheets split at semicolons.
  EXPECT_EQ(CsvText("a;=1"), "\"a;=1\"");
}

}  // namespace
}  // namespace portafilter
