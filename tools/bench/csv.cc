#include "tools/bench/csv.h"

#include <algorithm>

namespace portafilter {
namespace {

std::vector<std::string> SplitFields(std::string_view line, char separator) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && quoted && line.substr(i).starts_with("\"\"")) {
      fields.back() += line[i++];
    } else if (line[i] == '"') {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += line[i];
    }
  }
  for (std::string& field : fields) {
    field.erase(field.find_last_not_of(" \t") + 1);
    field.erase(0, field.find_first_not_of(" \t"));
  }
  return fields;
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : (text.empty() ? 0 : 1));
  return line;
}

struct Header {
  char separator = ',';
  std::vector<std::string> names;
  std::vector<std::string> missing;
};

// Keeps in `best` whichever reading of a line lacks the fewest columns.
void ConsiderAsHeader(std::string_view line,
                      const std::vector<std::string>& columns, Header& best) {
  for (const char separator : {',', ';', '\t'}) {
    Header header = {separator, SplitFields(ToLower(line), separator)};
    for (const std::string& column : columns) {
      if (std::count(header.names.begin(), header.names.end(), column) != 1) {
        header.missing.push_back(column);
      }
    }
    if (header.missing.size() < best.missing.size()) best = header;
  }
}

}  // namespace

StatusOr<std::vector<CsvRow>> ReadCsv(std::string_view text,
                                      const std::vector<std::string>& columns) {
  Header header = {.missing = columns};
  int number = 0;
  for (; !header.missing.empty(); ++number) {
    if (text.empty()) {
      return InvalidArgument("the header must name once each of the columns ",
                             StrJoin(header.missing, ", "));
    }
    ConsiderAsHeader(TakeLine(text), columns, header);
  }
  std::vector<CsvRow> rows;
  while (!text.empty()) {
    const std::vector<std::string> fields =
        SplitFields(TakeLine(text), header.separator);
    CsvRow row = {++number};
    if (fields[0].starts_with('#') || StrJoin(fields, "").empty()) continue;
    for (size_t i = 0; i < std::max(fields.size(), header.names.size()); ++i) {
      const std::string field = i < fields.size() ? fields[i] : "";
      if (i < header.names.size()) {
        row.fields[header.names[i]] = field;
      } else if (!field.empty()) {
        return InvalidArgument("line ", number, " has ", fields.size(),
                               " fields, but the header ", header.names.size());
      }
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace portafilter
