// What every function of the C interface does at its boundary.
#ifndef PORTAFILTER_HOSTS_C_BOUNDARY_H_
#define PORTAFILTER_HOSTS_C_BOUNDARY_H_

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/status.h"
#include "hosts/c/portafilter.h"

namespace portafilter {

pf_error* ToError(const Status& status) noexcept;

// Destroys the error.
Status FromError(pf_error* error);

// Calls `body`, which returns a Status, and lets nothing that it throws out.
template <typename Body>
pf_error* Guard(const Body& body) noexcept {
  try {
    return ToError(CatchExceptions(body));
  } catch (...) {
    // There was no memory even for the Status.
    return pf_error_create(PF_ERROR_OUT_OF_MEMORY, "out of host memory");
  }
}

// An error that names the first null one.
Status NotNull(
    std::initializer_list<std::pair<const char*, const void*>> parameters);

// Sets `*handle` to what `make` returns in a StatusOr of a unique_ptr, or null.
template <typename Handle, typename Make>
pf_error* GuardCreate(Handle** handle, const Make& make) noexcept {
  return Guard([&] {
    PF_RETURN_IF_ERROR(NotNull({{"the place for the result", handle}}));
    *handle = nullptr;
    PF_ASSIGN_OR_RETURN(auto made, make());
    *handle = made.release();
    return OkStatus();
  });
}

template <typename T>
StatusOr<std::span<T>> SpanOf(const char* name, T* items, size_t count) {
  if (count > 0) PF_RETURN_IF_ERROR(NotNull({{name, items}}));
  return std::span<T>(items, count);
}

StatusOr<std::string_view> BytesOf(const char* name, pf_bytes bytes);

inline const char* OrEmpty(const char* text) {
  return text == nullptr ? "" : text;
}

// Reads a struct of any version. Fields that the host lacks, or all of them if
// `given` is null, are zero. So must be those that this library lacks.
template <typename Struct>
StatusOr<Struct> ReadVersioned(const char* name, const Struct* given) {
  Struct known{};
  if (given == nullptr) return known;
  const size_t size = given->struct_size;
  if (size < sizeof(size_t) || size % alignof(Struct) != 0) {
    return InvalidArgument("struct_size is ", size, "; set it to sizeof(", name,
                           ")");
  }
  const size_t shared = std::min(size, sizeof(Struct));
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + shared, bytes + size, std::identity())) {
    return Unsupported(
        name, " has a field set that Portafilter " PF_VERSION " does not know");
  }
  std::memcpy(&known, given, shared);
  return known;
}

// Strings as a C array. Moving it keeps the pointers good.
class CStrings {
 public:
  CStrings() = default;
  template <typename Range>
  explicit CStrings(const Range& strings)
      : strings_(strings.begin(), strings.end()) {
    for (const std::string& text : strings_) pointers_.push_back(text.c_str());
  }
  CStrings(CStrings&&) = default;
  CStrings& operator=(CStrings&&) = default;

  const char* const* data() const { return pointers_.data(); }
  size_t size() const { return pointers_.size(); }

 private:
  std::vector<std::string> strings_;
  std::vector<const char*> pointers_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_BOUNDARY_H_
