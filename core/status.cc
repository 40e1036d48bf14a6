#include "core/status.h"

namespace portafilter {

Status::Status(StatusCode code, std::string message)
    : error_(code == StatusCode::kOk ? nullptr
                                     : std::make_shared<const Error>(
                                           Error{code, std::move(message)})) {}

std::ostream& operator<<(std::ostream& out, const Status& status) {
  return out << (status.ok() ? "OK" : status.message());
}

}  // namespace portafilter
