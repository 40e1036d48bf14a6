// Reads tables as people and spreadsheets save them, and writes their fields.
#ifndef PORTAFILTER_TOOLS_BENCH_CSV_H_
#define PORTAFILTER_TOOLS_BENCH_CSV_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"

namespace portafilter {

struct CsvRow {
  int line = 0;
  std::map<std::string, std::string> fields;  // By column, in lower case.
};

// The header is the first line that names all of `columns`, in any order and
// letter case, among any others; it also shows whether commas, semicolons or
// tabs separate. Fields may be quoted. Blank lines and # comments are skipped,
// but a quoted # starts a row like any other text.
StatusOr<std::vector<CsvRow>> ReadCsv(std::string_view text,
                                      const std::vector<std::string>& columns);

// A field that reads back as text. What a spreadsheet would run as a formula
// gets an apostrophe in front.
std::string CsvText(std::string_view text);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_BENCH_CSV_H_
