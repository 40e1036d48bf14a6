#include "core/workspace.h"

#include <utility>

namespace portafilter {

void Workspace::Set(std::string_view name, Tensor tensor) {
  GetOrCreate(name) = std::move(tensor);
}

StatusOr<const Tensor*> Workspace::Get(std::string_view name) const {
  if (Has(name)) return &blobs_.find(name)->second;
  const auto nearest = NearestName(name, Names());
  return NotFound("there is no blob '", name, "'",
                  nearest ? StrCat("; did you mean '", *nearest, "'?") : "");
}

bool Workspace::Has(std::string_view name) const {
  const auto found = blobs_.find(name);
  return found != blobs_.end() && found->second.defined();
}

Tensor& Workspace::GetOrCreate(std::string_view name) {
  return blobs_[std::string(name)];
}

std::vector<std::string> Workspace::Names() const {
  std::vector<std::string> names;
  for (const auto& [name, blob] : blobs_) {
    if (blob.defined()) names.push_back(name);
  }
  return names;
}

}  // namespace portafilter
