// Small text helpers for messages.
#ifndef PORTAFILTER_CORE_STRINGS_H_
#define PORTAFILTER_CORE_STRINGS_H_

#include <cstdint>
#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace portafilter {

template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

template <typename Range>
std::string StrJoin(const Range& items, std::string_view separator) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  std::string_view next;
  for (const auto& item : items) {
    out << next << item;
    next = separator;
  }
  return out.str();
}

// Splits at `separator`, trims spaces, and drops empty pieces.
std::vector<std::string> StrSplit(std::string_view text, char separator);

std::string ToLower(std::string_view text);

// Both read the whole of `text`, or return nothing.
std::optional<int64_t> ParseInt(std::string_view text);
std::optional<double> ParseDouble(std::string_view text);

// "512 B", "1.5 MiB".
std::string FormatBytes(uint64_t bytes);

// The name that `word` looks like a misspelling of, if any.
std::optional<std::string> NearestName(std::string_view word,
                                       const std::vector<std::string>& names);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_STRINGS_H_
