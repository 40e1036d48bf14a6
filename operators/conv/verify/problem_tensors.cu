#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/cuda/launch.h"
#include "operators/conv/verify/hash.h"
#include "operators/conv/verify/problem_tensors.h"

namespace portafilter {
namespace {

constexpr size_t kGuardBytes = 4096;

// The sum of four uniform numbers.
struct FillNearlyNormal {
  __device__ void operator()(int64_t index) const {
    const uint64_t bits = Scramble(seed + index);
    int sum = -2 * 0xffff;
    for (int shift = 0; shift < 64; shift += 16)
      sum += (bits >> shift) & 0xffff;
    constexpr float kToUnitDeviation = 1.7320508F / 0x10000;
    values.Set(index, sum * kToUnitDeviation * deviation);
  }

  uint64_t seed;
  float deviation;
  TensorView values;
};

}  // namespace

std::string Describe(ConvTensor tensor) {
  if (tensor == ConvTensor::kOut) return "the output";
  return tensor == ConvTensor::kDw ? "dW" : NameOf(tensor);
}

StatusOr<GuardedBuffer> GuardedBuffer::Create(const Context& context,
                                              std::string name, size_t bytes,
                                              int alignment) {
  const size_t offset = alignment < kMaxAlignment ? alignment : 0;
  GuardedBuffer buffer;
  PF_ASSIGN_OR_RETURN(
      buffer.memory_,
      RuntimeOf(context.device)
          .Allocate(context.device.index, offset + bytes + 2 * kGuardBytes));
  buffer.context_ = context;
  buffer.name_ = std::move(name);
  buffer.data_ =
      static_cast<std::byte*>(buffer.memory_.get()) + kGuardBytes + offset;
  buffer.bytes_ = bytes;
  buffer.capacity_ = bytes;
  return buffer;
}

Status GuardedBuffer::Poison() const {
  return RuntimeOf(context_.device)
      .FillBytes(data_ - kGuardBytes, kPoisonByte, bytes_ + 2 * kGuardBytes,
                 context_.stream);
}

Status GuardedBuffer::CheckGuards() const {
  const DeviceRuntime& runtime = RuntimeOf(context_.device);
  for (const std::byte* band : {data_ - kGuardBytes, data_ + bytes_}) {
    std::array<unsigned char, kGuardBytes> bytes;
    PF_RETURN_IF_ERROR(
        runtime.Copy(bytes.data(), band, kGuardBytes, context_.stream));
    PF_RETURN_IF_ERROR(runtime.Synchronize(context_.stream));
    if (std::count(bytes.begin(), bytes.end(), kPoisonByte) != kGuardBytes) {
      return InternalError("it wrote ", band < data_ ? "before" : "past",
                           " the bounds of ", name_);
    }
  }
  return OkStatus();
}

StatusOr<ProblemTensors> ProblemTensors::Create(const Context& context,
                                                const ConvProblem& problem,
                                                uint64_t seed) {
  PF_ASSIGN_OR_RETURN(ProblemTensors tensors, Allocate(context, problem));
  tensors.seed_ = seed;
  PF_RETURN_IF_ERROR(tensors.Reset());
  return tensors;
}

StatusOr<ProblemTensors> ProblemTensors::Allocate(const Context& context,
                                                  const ConvProblem& problem) {
  ProblemTensors tensors;
  tensors.context_ = context;
  tensors.problem_ = problem;
  for (const ConvTensor tensor : problem.tensors()) {
    const TensorView view = problem.ViewOf(tensor);
    PF_ASSIGN_OR_RETURN(
        GuardedBuffer buffer,
        GuardedBuffer::Create(context, Describe(tensor), view.bytes(),
                              std::max(problem.alignment,
                                       static_cast<int>(SizeOf(view.type())))));
    tensors.buffers_.Set(tensor, buffer.data());
    tensors.entries_.push_back({std::move(buffer), tensor});
  }
  return tensors;
}

Status ProblemTensors::Fill(size_t index) const {
  const auto& [buffer, tensor] = entries_[index];
  PF_RETURN_IF_ERROR(buffer.Poison());
  if (!problem_.Reads(tensor)) return OkStatus();
  const ConvGeometry& g = problem_.geometry;
  const int64_t terms =
      g.taps() * (problem_.dgrad() ? g.group_filters() : g.group_channels());
  const float deviation = tensor == ConvTensor::kW
                              ? 1 / std::sqrt(static_cast<float>(terms + 1))
                              : 1;
  const TensorView view = problem_.ViewOf(tensor).At(buffer.data());
  return LaunchForEachIndex(
      view.size(), context_.stream,
      FillNearlyNormal{Scramble(Scramble(seed_) + index), deviation, view});
}

Status ProblemTensors::Reset() const {
  for (size_t i = 0; i < entries_.size(); ++i) PF_RETURN_IF_ERROR(Fill(i));
  return OkStatus();
}

Status ProblemTensors::ResetResults() const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (IsResult(entries_[i].tensor)) PF_RETURN_IF_ERROR(Fill(i));
  }
  return OkStatus();
}

Status ProblemTensors::Poison() const {
  for (const Entry& entry : entries_) PF_RETURN_IF_ERROR(entry.buffer.Poison());
  return OkStatus();
}

Status ProblemTensors::CheckGuards() const {
  for (const Entry& entry : entries_) {
    if (IsResult(entry.tensor)) PF_RETURN_IF_ERROR(entry.buffer.CheckGuards());
  }
  return OkStatus();
}

}  // namespace portafilter
