#include "core/io/file_kind.h"

#include <algorithm>
#include <utility>

namespace portafilter {

using std::string_view_literals::operator""sv;

bool IsNpy(std::string_view contents) {
  return contents.starts_with("\x93NUMPY");
}

bool IsSafetensors(std::string_view contents) {
  // The high half of the header's 64-bit length, then the header.
  return contents.size() > 8 && contents.substr(4, 5) == "\0\0\0\0{"sv;
}

bool IsText(std::string_view contents) {
  const std::string_view start = contents.substr(0, 4096);
  return std::none_of(start.begin(), start.end(), [](unsigned char byte) {
    return byte < ' ' && (byte < '\t' || byte > '\r');
  });
}

Status CheckNotMistaken(std::string_view contents) {
  constexpr auto kWebPage = "a web page; download the raw file instead"sv;
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"version https://git-lfs",
       "a Git LFS pointer; `git lfs pull` fetches the real file"},
      {"<!doctype html", kWebPage},
      {"<html", kWebPage},
      {"pk\x03\x04",
       "a zip archive (as .npz and PyTorch files are), which is not read"},
      {"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
  };
  const size_t first = contents.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return InvalidArgument("the file is empty");
  }
  const std::string start = ToLower(contents.substr(first, 32));
  for (const auto& [signature, kind] : kSignatures) {
    if (start.starts_with(signature)) {
      return InvalidArgument("the file is ", kind);
    }
  }
  return OkStatus();
}

}  // namespace portafilter
