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

bool IsControl(unsigned char byte) {
  return byte < ' ' && (byte < '\t' || byte > '\r');
}

bool IsText(std::string_view contents) {
  return std::ranges::none_of(contents.substr(0, 4096), IsControl);
}

Status CheckNotMistaken(std::string_view contents) {
  constexpr auto kWebPage = "a web page; download the raw file instead"sv;
  constexpr auto kPickle = "a Python pickle, which is not read"sv;
  constexpr auto kImage =
      "an image; decode it and save the tensor as .npy or safetensors"sv;
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"version https://git-lfs",
       "a Git LFS pointer; `git lfs pull` fetches the real file"},
      {"<!doctype html", kWebPage},
      {"<html", kWebPage},
      {"pk\x03\x04",
       "a zip archive (as .npz and PyTorch files are), which is not read"},
      {"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
      {"\xff\xd8\xff", kImage},
      {"\x89png", kImage},
      {"\x89hdf", "HDF5, which is not read"},
      {"\x80\x02}", kPickle},
      {"\x80\x02\x8a", kPickle},
      {"\x80\x04\x95", kPickle},
      {"\x80\x05\x95", kPickle},
  };
  const size_t first = contents.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return InvalidArgument("the file is empty");
  }
  // What looks like white space may be a binary message's first tag.
  if (first > 0 && !IsText(contents)) return OkStatus();
  const std::string start = ToLower(contents.substr(first, 32));
  for (const auto& [signature, kind] : kSignatures) {
    if (start.starts_with(signature)) {
      return InvalidArgument("the file is ", kind);
    }
  }
  return OkStatus();
}

}  // namespace portafilter
