#include "tools/bench/csv.h"

#include <algorithm>
#include <iomanip>
#include <optional>

#include "core/log.h"

namespace portafilter {
namespace {

using Fields = std::vector<std::string>;

constexpr std::string_view kBlanks = " \t";

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : (text.empty() ? 0 : 1));
  return line;
}

// Takes one row off `text`. A quote opens only at a field's start, and may span
// lines. Returns nothing if one never closes.
std::optional<Fields> TakeFields(std::string_view& text, char separator) {
  Fields fields(1);
  bool quoted = false;
  while (!text.empty() && (quoted || (text[0] != '\n' && text[0] != '\r'))) {
    const char letter = text[0];
    text.remove_prefix(1);
    std::string& field = fields.back();
    if (letter == '"' && quoted && text.starts_with('"')) {
      field += letter;
      text.remove_prefix(1);
    } else if (letter == '"' && (quoted || field.empty())) {
      quoted = !quoted;
    } else if (letter == separator && !quoted) {
      fields.emplace_back();
    } else if (!field.empty() || kBlanks.find(letter) == std::string::npos) {
      field += letter;
    }
  }
  if (quoted) return std::nullopt;
  TakeLine(text);
  for (std::string& field : fields) {
    field.erase(field.find_last_not_of(kBlanks) + 1);
  }
  return fields;
}

// The fields of a line that need not be a row.
Fields SplitLine(std::string_view line, char separator) {
  return TakeFields(line, separator).value_or(Fields());
}

struct Header {
  char separator = ',';
  Fields names;
  std::vector<std::string> missing;
};

// Keeps in `best` whichever reading of a line lacks the fewest columns.
void ConsiderAsHeader(std::string_view line,
                      const std::vector<std::string>& columns, Header& best) {
  for (const char separator : {',', ';', '\t'}) {
    Header header = {separator, SplitLine(ToLower(line), separator)};
    for (const std::string& column : columns) {
      if (std::count(header.names.begin(), header.names.end(), column) != 1) {
        header.missing.push_back(column);
      }
    }
    if (header.missing.size() < best.missing.size()) best = header;
  }
}

size_t CountFilled(const Fields& fields) {
  return fields.size() - std::count(fields.begin(), fields.end(), "");
}

// Whether the first line of `text` starts with a # that is not in quotes.
bool StartsWithComment(std::string_view text, char separator) {
  const size_t first = text.find_first_not_of(separator == '\t' ? " " : " \t");
  return first != std::string_view::npos && text[first] == '#';
}

}  // namespace

StatusOr<std::vector<CsvRow>> ReadCsv(std::string_view text,
                                      const std::vector<std::string>& columns) {
  Header header = {.missing = columns};
  int next_line = 1;
  for (; !header.missing.empty(); ++next_line) {
    if (text.empty()) {
      return InvalidArgument("the header must name once each of the columns ",
                             StrJoin(header.missing, ", "));
    }
    ConsiderAsHeader(TakeLine(text), columns, header);
  }
  std::vector<CsvRow> rows;
  while (!text.empty()) {
    CsvRow row = {next_line++};
    if (StartsWithComment(text, header.separator)) {
      // A spreadsheet saves the name #1 without quotes.
      const Fields fields = SplitLine(TakeLine(text), header.separator);
      if (CountFilled(fields) >= columns.size()) {
        WarnOnce(StrCat("line ", row.line, " is skipped as a comment; if '",
                        fields[0], "' is a name, put it in double quotes"));
      }
      continue;
    }
    const std::optional<Fields> fields = TakeFields(text, header.separator);
    if (!fields) {
      return InvalidArgument("line ", row.line,
                             " opens a quote that never closes");
    }
    for (const std::string& field : *fields) {
      next_line += static_cast<int>(std::ranges::count(field, '\n'));
    }
    // A spreadsheet may put a comment in quotes, alone in its row.
    if (CountFilled(*fields) == (fields->front().starts_with('#') ? 1 : 0)) {
      continue;
    }
    for (size_t i = 0; i < std::max(fields->size(), header.names.size()); ++i) {
      const std::string field = i < fields->size() ? (*fields)[i] : "";
      if (i < header.names.size()) {
        row.fields[header.names[i]] = field;
      } else if (!field.empty()) {
        return InvalidArgument("line ", row.line, " has ", fields->size(),
                               " fields, but the header ", header.names.size());
      }
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string CsvText(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  std::string field = StrCat(formula ? "'" : "", text);
  if (!field.starts_with('#') &&
      field.find_first_of(",;\"\t\r\n") == std::string::npos) {
    return field;
  }
  return StrCat(std::quoted(field, '"', '"'));
}

}  // namespace portafilter
