#include "hosts/c/boundary.h"

#include <memory>

struct pf_error {
  int32_t code;
  std::string message;
};

namespace portafilter {
namespace {

// The numbers of the C interface are frozen, and those of StatusCode are not.
constexpr std::pair<StatusCode, int32_t> kCodes[] = {
    {StatusCode::kInvalidArgument, PF_ERROR_INVALID_ARGUMENT},
    {StatusCode::kNotFound, PF_ERROR_NOT_FOUND},
    {StatusCode::kUnsupported, PF_ERROR_UNSUPPORTED},
    {StatusCode::kUnavailable, PF_ERROR_UNAVAILABLE},
    {StatusCode::kOutOfMemory, PF_ERROR_OUT_OF_MEMORY},
    {StatusCode::kIoError, PF_ERROR_IO},
};

// Stands in for an error that could not be allocated.
pf_error no_memory = {PF_ERROR_OUT_OF_MEMORY, "out of memory"};

pf_error* MakeError(int32_t code, std::string_view message) noexcept {
  try {
    return new pf_error{code == PF_OK ? PF_ERROR_INTERNAL : code,
                        std::string(message)};
  } catch (const std::bad_alloc&) {
    return &no_memory;
  }
}

}  // namespace

pf_error* ToError(const Status& status) noexcept {
  if (status.ok()) return nullptr;
  for (const auto& [ours, theirs] : kCodes) {
    if (ours == status.code()) return MakeError(theirs, status.message());
  }
  return MakeError(PF_ERROR_INTERNAL, status.message());
}

Status FromError(pf_error* error) {
  if (error == nullptr) return OkStatus();
  const std::unique_ptr<pf_error, decltype(&pf_error_destroy)> owned(
      error, pf_error_destroy);
  for (const auto& [ours, theirs] : kCodes) {
    if (theirs == error->code) return {ours, error->message};
  }
  return InternalError(error->message);
}

Status NotNull(
    std::initializer_list<std::pair<const char*, const void*>> parameters) {
  for (const auto& [name, pointer] : parameters) {
    if (pointer == nullptr) return InvalidArgument(name, " is a null pointer");
  }
  return OkStatus();
}

StatusOr<std::string_view> BytesOf(const char* name, pf_bytes bytes) {
  if (bytes.size > 0) PF_RETURN_IF_ERROR(NotNull({{name, bytes.data}}));
  return std::string_view(static_cast<const char*>(bytes.data), bytes.size);
}

}  // namespace portafilter

pf_error* pf_error_create(int32_t code, const char* message) {
  return portafilter::MakeError(code, portafilter::OrEmpty(message));
}

void pf_error_destroy(pf_error* error) {
  if (error != &portafilter::no_memory) delete error;
}

int32_t pf_error_code(const pf_error* error) {
  return error == nullptr ? PF_OK : error->code;
}

const char* pf_error_message(const pf_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}
