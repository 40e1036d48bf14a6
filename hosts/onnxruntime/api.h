// The two interfaces that the provider joins. ONNX Runtime's C++ wrappers
// throw, so errors are exceptions here, and every callback catches them with
// Guard.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_API_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_API_H_

#define ORT_API_MANUAL_INIT

#include <onnxruntime_cxx_api.h>
#include <portafilter.h>

#include <exception>
#include <memory>
#include <optional>
#include <string>

namespace portafilter::ort {

inline constexpr char kProviderName[] = "PortafilterExecutionProvider";

[[noreturn]] void Fail(const std::string& message,
                       OrtErrorCode code = ORT_EP_FAIL);

// Throws the error, if there is one.
void Check(pf_error* error);

// Unlike Ort::GetEpApi it does not throw: a runtime that loads plugins has it.
inline const OrtEpApi& EpApi() noexcept { return *Ort::GetApi().GetEpApi(); }

template <typename Body>
OrtStatus* Guard(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

// For a callback that cannot return an error: prints it.
void Report(OrtStatus* status) noexcept;

void Log(const Ort::Logger& logger, OrtLoggingLevel level,
         const std::string& message);

struct Destroy {
  void operator()(pf_runtime* runtime) const { pf_runtime_destroy(runtime); }
  void operator()(pf_net* net) const { pf_net_destroy(net); }
  void operator()(pf_session* session) const { pf_session_destroy(session); }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Destroy>;

// Nothing, for a type that Portafilter lacks.
std::optional<pf_dtype> DtypeOf(ONNXTensorElementDataType type);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_API_H_
