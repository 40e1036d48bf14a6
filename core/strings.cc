#include "core/strings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <iomanip>
#include <locale>
#include <numeric>

namespace portafilter {
namespace {

template <typename Number>
std::optional<Number> Parse(std::string_view text) {
  Number value{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  return value;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> StrSplit(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    const std::string_view piece = text.substr(0, end);
    const size_t first = piece.find_first_not_of(' ');
    if (first != std::string_view::npos) {
      pieces.emplace_back(
          piece.substr(first, piece.find_last_not_of(' ') - first + 1));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = std::tolower(letter, std::locale::classic());
  }
  return lower;
}

std::optional<int64_t> ParseInt(std::string_view text) {
  return Parse<int64_t>(text);
}

std::optional<double> ParseDouble(std::string_view text) {
  return Parse<double>(text);
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return StrCat(std::fixed, std::setprecision(unit == 0 ? 0 : 1), amount, " ",
                kUnits[unit]);
}

std::optional<std::string> NearestName(std::string_view word,
                                       const std::vector<std::string>& names) {
  const std::string lower = ToLower(word);
  // Two edits turn one short name into another that has nothing to do with it.
  size_t least = word.size() < 6 ? 2 : 3;
  std::optional<std::string> nearest;
  for (const std::string& name : names) {
    if (word.size() > name.size() + least) continue;
    const size_t distance = EditDistance(lower, ToLower(name));
    if (distance < least) {
      least = distance;
      nearest = name;
    }
  }
  return nearest;
}

}  // namespace portafilter
