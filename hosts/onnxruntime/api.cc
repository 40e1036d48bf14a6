#include "hosts/onnxruntime/api.h"

#include <iostream>

namespace portafilter::ort {

void Fail(const std::string& message, OrtErrorCode code) {
  throw Ort::Exception(message, code);
}

void Check(pf_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<pf_error, decltype(&pf_error_destroy)> owned(
      error, pf_error_destroy);
  Fail(pf_error_message(error),
       pf_error_code(error) == PF_ERROR_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT
                                                         : ORT_EP_FAIL);
}

void Report(OrtStatus* status) noexcept {
  if (status == nullptr) return;
  std::cerr << kProviderName << ": " << Ort::GetApi().GetErrorMessage(status)
            << '\n';
  Ort::GetApi().ReleaseStatus(status);
}

void Log(const Ort::Logger& logger, OrtLoggingLevel level,
         const std::string& message) {
  if (level < logger.GetLoggingSeverityLevel()) return;
  Report(logger.LogMessage(level, kProviderName, 0, "", message.c_str())
             .release());
}

std::optional<pf_dtype> DtypeOf(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return pf_dtype{PF_FLOAT, 16, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return pf_dtype{PF_FLOAT, 32, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return pf_dtype{PF_FLOAT, 64, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
      return pf_dtype{PF_BFLOAT, 16, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:
      return pf_dtype{PF_INT, 8, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16:
      return pf_dtype{PF_INT, 16, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
      return pf_dtype{PF_INT, 32, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return pf_dtype{PF_INT, 64, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
      return pf_dtype{PF_UINT, 8, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16:
      return pf_dtype{PF_UINT, 16, 1};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
      return pf_dtype{PF_BOOL, 8, 1};
    default:
      return std::nullopt;
  }
}

}  // namespace portafilter::ort
