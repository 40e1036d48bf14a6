// Random tensors for a problem, on the GPU, with guard bytes around each.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_PROBLEM_TENSORS_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_PROBLEM_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// A NaN in every float type.
inline constexpr unsigned char kPoisonByte = 0xff;

// "the output", for messages.
std::string Describe(ConvTensor tensor);

// Memory between two bands of bytes that nothing may write. The bands read as
// NaN, so that a stray read shows too.
class GuardedBuffer {
 public:
  // The address is a multiple of `alignment`; below kMaxAlignment, of no more.
  static StatusOr<GuardedBuffer> Create(const Context& context,
                                        std::string name, size_t bytes,
                                        int alignment);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

  // Moves the second band, if the memory allows. Call Poison afterwards.
  bool Resize(size_t bytes) {
    if (bytes <= capacity_) bytes_ = bytes;
    return bytes <= capacity_;
  }

  // Fills the contents and the bands with NaN.
  Status Poison() const;
  // Waits for the stream.
  Status CheckGuards() const;

 private:
  GuardedBuffer() = default;

  Context context_;
  std::string name_;
  std::shared_ptr<void> memory_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
  size_t capacity_ = 0;
};

// Values are nearly normal, with W scaled so that outputs are of order one.
class ProblemTensors {
 public:
  // The context's device must be current.
  static StatusOr<ProblemTensors> Create(const Context& context,
                                         const ConvProblem& problem,
                                         uint64_t seed);

  // The same with no values yet, for a caller that brings its own.
  static StatusOr<ProblemTensors> Allocate(const Context& context,
                                           const ConvProblem& problem);

  const ConvBuffers& buffers() const { return buffers_; }

  // Fills every tensor, and the bands around it, with NaN.
  Status Poison() const;

  // Makes every tensor as it was at first.
  Status Reset() const;
  // Only the results: NaN, or what is to be accumulated into.
  Status ResetResults() const;

  Status CheckGuards() const;

 private:
  struct Entry {
    GuardedBuffer buffer;
    ConvTensor tensor;
  };

  ProblemTensors() = default;

  Status Fill(size_t index) const;

  Context context_;
  ConvProblem problem_;
  uint64_t seed_ = 0;
  std::vector<Entry> entries_;
  ConvBuffers buffers_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_PROBLEM_TENSORS_H_
