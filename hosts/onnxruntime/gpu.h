// What the provider needs of a GPU besides running nets. Tests link a simulated
// one in CUDA's place.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_GPU_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_GPU_H_

#include <portafilter.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace portafilter::ort {

// Any thread may call it. Failures throw.
class Gpu {
 public:
  using Stream = void*;
  using Event = void*;

  virtual ~Gpu() = default;

  virtual int ordinal() const = 0;
  // How the library is to address this GPU, and its memory.
  virtual pf_device device() const = 0;
  virtual void* Address(const void* memory) const {
    return const_cast<void*>(memory);
  }

  // From a pool, in the stream's order.
  virtual void* Allocate(size_t bytes, Stream stream) = 0;
  virtual void Free(void* memory, Stream stream) = 0;
  // Either side may be the host's.
  virtual void Copy(void* to, const void* from, size_t bytes,
                    Stream stream) = 0;

  // Its work follows what was queued on the default stream, where most programs
  // write the tensors that they bind.
  virtual Stream CreateStream() = 0;
  virtual void DestroyStream(Stream stream) = 0;
  virtual void Synchronize(Stream stream) = 0;

  virtual Event CreateEvent() = 0;
  virtual void DestroyEvent(Event event) = 0;
  virtual void Record(Event event, Stream stream) = 0;
  virtual void WaitOnStream(Event event, Stream stream) = 0;
  virtual void WaitOnHost(Event event) = 0;
};

// By ordinal. It starts no context.
std::vector<std::unique_ptr<Gpu>> FindGpus();

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_GPU_H_
