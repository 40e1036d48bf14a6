// Copies ONNX Runtime's tensors to and from the GPUs.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_TRANSFER_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_TRANSFER_H_

#include <memory>
#include <vector>

#include "hosts/onnxruntime/allocator.h"
#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {

// For a session's inputs, outputs and weights. The runtime owns the result.
OrtDataTransferImpl* NewDataTransfer(
    std::vector<std::shared_ptr<Allocator>> allocators);

// For the tensors that pass between our nodes and the CPU's. Without these
// kernels the runtime copies none of them. The GPU must outlive the result.
Ort::KernelRegistry MemcpyKernels(Gpu& gpu);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_TRANSFER_H_
