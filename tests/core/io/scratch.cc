#include "tests/core/io/scratch.h"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "core/io/file.h"
#include "tests/support/status_matchers.h"

namespace portafilter {

Scratch::Scratch() : folder_(testing::TempDir() + "/scratch-XXXXXX") {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::Path(const std::string& name) const {
  return folder_ + "/" + name;
}

std::string Scratch::Write(const std::string& name,
                           std::string_view contents) const {
  EXPECT_OK(WriteFileAtomically(Path(name), contents));
  return Path(name);
}

std::string Scratch::Read(const std::string& name) const {
  const auto contents = ReadFile(Path(name));
  return contents.ok() ? *contents : StrCat(contents.status());
}

std::string Scratch::Names() const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    names.insert(entry.path().filename());
  }
  return StrJoin(names, " ");
}

std::string Npy(const std::string& descr, const std::string& shape,
                std::string_view data, bool fortran_order, int version) {
  const std::string header =
      StrCat("{'descr': '", descr,
             "', 'fortran_order': ", fortran_order ? "True" : "False",
             ", 'shape': ", shape, ", }  \n");
  return StrCat("\x93NUMPY", static_cast<char>(version), '\0',
                BytesOf({header.size()}).substr(0, version == 1 ? 2 : 4),
                header, data);
}

}  // namespace portafilter
