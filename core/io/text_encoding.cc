#include "core/io/text_encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace portafilter {
namespace {

// iconv's name for the text's byte order, or null if it is not UTF-16.
const char* Utf16Name(std::string_view text) {
  if (text.starts_with("\xfe\xff")) return "UTF-16BE";
  if (text.starts_with("\xff\xfe")) return "UTF-16LE";
  constexpr size_t kSampled = 8;
  for (const size_t high : {0, 1}) {
    bool ascii = text.size() >= kSampled;
    for (size_t i = 0; ascii && i < kSampled; ++i) {
      ascii = (text[i] == 0) == (i % 2 == high);
    }
    if (ascii) return high == 0 ? "UTF-16BE" : "UTF-16LE";
  }
  return nullptr;
}

StatusOr<std::string> FromUtf16(std::string_view text, const char* encoding) {
  // Two bytes of UTF-16 give at most three of UTF-8.
  std::string utf8(text.size() / 2 * 3, '\0');
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Unavailable("this system's iconv cannot read ", encoding, " (",
                       std::generic_category().message(errno),
                       "); save the file as UTF-8");
  }
  char* in = const_cast<char*>(text.data());
  char* out = utf8.data();
  size_t unread = text.size();
  size_t room = utf8.size();
  iconv(converter, &in, &unread, &out, &room);
  const int cause = errno;
  iconv_close(converter);
  utf8.resize(utf8.size() - room);
  if (unread > 0 && cause == EINVAL) {
    return InvalidArgument("the file is truncated within a UTF-16 character");
  }
  if (unread > 0) {
    return InvalidArgument("byte ", text.size() - unread,
                           " is not UTF-16 text; save the file as UTF-8");
  }
  // UTF-32 starts with the same mark, and reads as text full of zeros.
  if (utf8.find('\0') != std::string::npos) {
    return InvalidArgument("the file is not UTF-16 text; save it as UTF-8");
  }
  return utf8;
}

}  // namespace

bool IsUtf16(std::string_view contents) {
  return Utf16Name(contents) != nullptr;
}

StatusOr<std::string> DecodeText(std::string_view contents) {
  std::string converted;
  if (const char* encoding = Utf16Name(contents)) {
    PF_ASSIGN_OR_RETURN(converted, FromUtf16(contents, encoding));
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
