// Errors are returned values: no abort or exception leaves the library.
#ifndef PORTAFILTER_CORE_STATUS_H_
#define PORTAFILTER_CORE_STATUS_H_

#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/strings.h"

namespace portafilter {

enum class StatusCode {
  kOk,
  kInvalidArgument,  // The caller's net, tensor or file is wrong.
  kNotFound,         // A named operator, blob or file does not exist.
  kUnsupported,      // Valid, but not for this engine or solver: try another.
  kUnavailable,      // There is no GPU, driver or cuDNN.
  kOutOfMemory,
  kIoError,
  kInternal,  // CUDA, cuDNN or Portafilter itself failed.
};

// Success, or a code and a message for the user. Cheap to copy.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message);

  bool ok() const { return error_ == nullptr; }
  StatusCode code() const { return ok() ? StatusCode::kOk : error_->code; }
  std::string_view message() const {
    return ok() ? std::string_view() : error_->message;
  }

  // The same error, reading "context: message". Success stays success.
  template <typename... Parts>
  Status WithContext(const Parts&... context) const {
    return ok() ? *this : Status(code(), StrCat(context..., ": ", message()));
  }

 private:
  struct Error {
    StatusCode code;
    std::string message;
  };
  std::shared_ptr<const Error> error_;
};

std::ostream& operator<<(std::ostream& out, const Status& status);

inline Status OkStatus() { return {}; }

// Makes errors of one code from the parts of a message.
template <StatusCode kCode>
struct ErrorMaker {
  template <typename... Parts>
  Status operator()(const Parts&... parts) const {
    return {kCode, StrCat(parts...)};
  }
};

inline constexpr ErrorMaker<StatusCode::kInvalidArgument> InvalidArgument;
inline constexpr ErrorMaker<StatusCode::kNotFound> NotFound;
inline constexpr ErrorMaker<StatusCode::kUnsupported> Unsupported;
inline constexpr ErrorMaker<StatusCode::kUnavailable> Unavailable;
inline constexpr ErrorMaker<StatusCode::kOutOfMemory> OutOfMemory;
inline constexpr ErrorMaker<StatusCode::kIoError> IoError;
inline constexpr ErrorMaker<StatusCode::kInternal> InternalError;

// A value, or the error that prevented it. Check ok() before reading the value.
template <typename T>
class [[nodiscard]] StatusOr {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): lets `return error;` work.
  StatusOr(const Status& error)
      : status_(error.ok() ? InternalError("success without a value") : error) {
  }

  template <typename U = T>
  requires(std::is_convertible_v<U&&, T> &&
           !std::is_same_v<std::remove_cvref_t<U>, StatusOr>)
      // NOLINTNEXTLINE(google-explicit-constructor,bugprone-forwarding-reference-overload)
      StatusOr(U&& value)
      : value_(std::in_place, std::forward<U>(value)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

// Calls `body`, which returns a Status or a StatusOr, and returns what it
// throws as an error. The standard library and outside operators may throw.
template <typename Body>
std::invoke_result_t<Body> CatchExceptions(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of host memory");
  } catch (const std::exception& exception) {
    return InternalError("unexpected exception: ", exception.what());
  } catch (...) {
    return InternalError("unexpected exception");
  }
}

}  // namespace portafilter

#define PF_RETURN_IF_ERROR(...)                            \
  do {                                                     \
    const ::portafilter::Status pf_status = (__VA_ARGS__); \
    if (!pf_status.ok()) return pf_status;                 \
  } while (false)

#define PF_PASTE_EXPANDED(a, b) a##b
#define PF_PASTE(a, b) PF_PASTE_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PF_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                       \
  if (!result.ok()) return result.status();          \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

// PF_ASSIGN_OR_RETURN(const Shape shape, ParseShape(text));
#define PF_ASSIGN_OR_RETURN(target, ...)                             \
  PF_ASSIGN_OR_RETURN_VIA(PF_PASTE(pf_result_, __COUNTER__), target, \
                          __VA_ARGS__)

#endif  // PORTAFILTER_CORE_STATUS_H_
