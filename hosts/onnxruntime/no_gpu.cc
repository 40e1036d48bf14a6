// For a build without CUDA.
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {

std::vector<std::unique_ptr<Gpu>> FindGpus() { return {}; }

}  // namespace portafilter::ort
