// Loads NVIDIA's libraries at run time, so that one binary starts anywhere and
// shares the copy that its host already uses.
#ifndef PORTAFILTER_CORE_CUDA_SHARED_LIBRARY_H_
#define PORTAFILTER_CORE_CUDA_SHARED_LIBRARY_H_

#include <string>
#include <vector>

#include "core/status.h"

namespace portafilter {

// The library stays loaded until the process ends.
class SharedLibrary {
 public:
  // Takes the copy that the process has loaded, else the first in `folders`,
  // else the one on the loader's path.
  static StatusOr<SharedLibrary> Open(const std::string& file_name,
                                      const std::vector<std::string>& folders);

  template <typename Function>
  Status Bind(const char* symbol, Function*& function) const {
    PF_ASSIGN_OR_RETURN(void* address, Find(symbol));
    function = reinterpret_cast<Function*>(address);
    return OkStatus();
  }

  const std::string& path() const { return path_; }

 private:
  explicit SharedLibrary(void* handle);

  StatusOr<void*> Find(const char* symbol) const;

  void* handle_;
  std::string path_;
};

// The library folders under the folder that an environment variable names.
std::vector<std::string> LibraryFoldersUnder(const char* variable);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_SHARED_LIBRARY_H_
