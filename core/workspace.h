// The named tensors (blobs) that nets read and write.
#ifndef PORTAFILTER_CORE_WORKSPACE_H_
#define PORTAFILTER_CORE_WORKSPACE_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// One thread at a time may use it. A blob keeps its address for as long as the
// workspace lives, also when it is set again.
class Workspace {
 public:
  void Set(std::string_view name, Tensor tensor);

  // The blob, or an error that names it if it holds nothing.
  StatusOr<const Tensor*> Get(std::string_view name) const;

  bool Has(std::string_view name) const;

  // The blob, made empty if it is new.
  Tensor& GetOrCreate(std::string_view name);

  // Of the blobs that hold something, sorted.
  std::vector<std::string> Names() const;

 private:
  std::map<std::string, Tensor, std::less<>> blobs_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_WORKSPACE_H_
