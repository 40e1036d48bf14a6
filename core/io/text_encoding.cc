#include "core/io/text_encoding.h"

#include <cstdint>
#include <optional>

namespace portafilter {
namespace {

// Which byte of each UTF-16 unit is the high one.
std::optional<size_t> HighByte(std::string_view text) {
  if (text.starts_with("\xfe\xff")) return 0;
  if (text.starts_with("\xff\xfe")) return 1;
  constexpr size_t kSampled = 8;
  for (const size_t high : {0, 1}) {
    bool ascii = text.size() >= kSampled;
    for (size_t i = 0; ascii && i < kSampled; ++i) {
      ascii = (text[i] == 0) == (i % 2 == high);
    }
    if (ascii) return high;
  }
  return std::nullopt;
}

void AppendUtf8(uint32_t code, std::string& out) {
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  int tails = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLeads[tails] | code >> (6 * tails));
  while (tails-- > 0) {
    out += static_cast<char>(0x80 | (code >> (6 * tails) & 0x3f));
  }
}

StatusOr<std::string> FromUtf16(std::string_view text, size_t high) {
  if (text.size() % 2 != 0) {
    return InvalidArgument("the file is truncated within a UTF-16 character");
  }
  const auto unit = [&](size_t at) -> uint32_t {
    if (at == text.size()) return 0;
    return static_cast<uint8_t>(text[at + high]) << 8 |
           static_cast<uint8_t>(text[at + 1 - high]);
  };
  std::string utf8;
  for (size_t at = 0; at < text.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0xd800 >> 10 && unit(at + 2) >> 10 == 0xdc00 >> 10) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    } else if (code == 0 || code >> 11 == 0xd800 >> 11) {
      return InvalidArgument("byte ", at,
                             " is not UTF-16 text; save the file as UTF-8");
    }
    AppendUtf8(code, utf8);
  }
  return utf8;
}

}  // namespace

bool IsUtf16(std::string_view contents) {
  return HighByte(contents).has_value();
}

StatusOr<std::string> DecodeText(std::string_view contents) {
  std::string converted;
  if (const auto high = HighByte(contents)) {
    PF_ASSIGN_OR_RETURN(converted, FromUtf16(contents, *high));
    contents = converted;
  }
  while (contents.starts_with("\xef\xbb\xbf")) contents.remove_prefix(3);
  std::string text;
  text.reserve(contents.size());
  char previous = 0;
  for (const char letter : contents) {
    if (letter != '\n' || previous != '\r') {
      text += letter == '\r' ? '\n' : letter;
    }
    previous = letter;
  }
  return text;
}

}  // namespace portafilter
