#include "core/cuda/shared_library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>

namespace portafilter {

SharedLibrary::SharedLibrary(void* handle) : handle_(handle) {
  link_map* map = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0) {
    path_ = map->l_name;
  }
}

StatusOr<SharedLibrary> SharedLibrary::Open(
    const std::string& file_name, const std::vector<std::string>& folders) {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (void* loaded = dlopen(file_name.c_str(), kFlags | RTLD_NOLOAD)) {
    return SharedLibrary(loaded);
  }
  std::string path = file_name;
  for (const std::string& folder : folders) {
    const std::string candidate = StrCat(folder, "/", file_name);
    if (access(candidate.c_str(), F_OK) == 0) {
      path = candidate;
      break;
    }
  }
  if (void* opened = dlopen(path.c_str(), kFlags)) return SharedLibrary(opened);
  return Unavailable(dlerror());
}

StatusOr<void*> SharedLibrary::Find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  return Unavailable(path_, " lacks the function ", symbol);
}

std::vector<std::string> LibraryFoldersUnder(const char* variable) {
  const char* root = std::getenv(variable);
  if (root == nullptr || *root == '\0') return {};
  return {StrCat(root, "/lib"), StrCat(root, "/lib64"), root};
}

}  // namespace portafilter
