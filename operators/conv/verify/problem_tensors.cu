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
// A NaN in every float type.
constexpr unsigned char kPoison = 0xff;

// The sum of four uniform numbers.
template <typename T>
struct FillNearlyNormal {
  __device__ void operator()(int64_t index) const {
    const uint64_t bits = Scramble(seed + index);
    int sum = -2 * 0xffff;
    for (int shift = 0; shift < 64; shift += 16)
      sum += (bits >> shift) & 0xffff;
    constexpr float kToUnitDeviation = 1.7320508F / 0x10000;
    values[index] = T(sum * kToUnitDeviation * deviation);
  }

  uint64_t seed;
  float deviation;
  T* values;
};

}  // namespace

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
      .FillBytes(data_ - kGuardBytes, kPoison, bytes_ + 2 * kGuardBytes,
                 context_.stream);
}

Status GuardedBuffer::CheckGuards() const {
  const DeviceRuntime& runtime = RuntimeOf(context_.device);
  for (const std::byte* band : {data_ - kGuardBytes, data_ + bytes_}) {
    std::array<unsigned char, kGuardBytes> bytes;
    PF_RETURN_IF_ERROR(
        runtime.Copy(bytes.data(), band, kGuardBytes, context_.stream));
    PF_RETURN_IF_ERROR(runtime.Synchronize(context_.stream));
    if (std::count(bytes.begin(), bytes.end(), kPoison) != kGuardBytes) {
      return InternalError("it wrote ", band < data_ ? "before" : "past",
                           " the bounds of ", name_);
    }
  }
  return OkStatus();
}

StatusOr<void*> ProblemTensors::Add(const char* name, int64_t size,
                                    bool is_result, float deviation) {
  PF_ASSIGN_OR_RETURN(
      GuardedBuffer buffer,
      GuardedBuffer::Create(context_, name, size * SizeOf(problem_.type),
                            problem_.alignment));
  entries_.push_back({std::move(buffer), is_result, deviation});
  return entries_.back().buffer.data();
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
  ConvBuffers& buffers = tensors.buffers_;
  const ConvGeometry& g = problem.geometry;
  const auto add = [&](auto& pointer, bool wanted, const char* name,
                       int64_t size, float deviation) -> Status {
    constexpr bool kIsResult = std::is_same_v<decltype(pointer), void*&>;
    if (!wanted) return OkStatus();
    PF_ASSIGN_OR_RETURN(pointer, tensors.Add(name, size, kIsResult, deviation));
    return OkStatus();
  };
  const int64_t terms =
      g.taps() * (problem.dgrad() ? g.group_filters() : g.group_channels());
  const int64_t written = problem.size(problem.writes);
  const float prior = problem.accumulate ? 1 : 0;
  for (const Status& status : {
           add(buffers.x,
               problem.fprop() || problem.wgrad || problem.sums == Side::kX,
               "X", g.x_size(), 1),
           add(buffers.y,
               problem.dgrad() || problem.wgrad || problem.sums == Side::kY,
               "Y", g.y_size(), 1),
           add(buffers.w, problem.has_data_pass(), "W", g.w_size(),
               1 / std::sqrt(static_cast<float>(terms + 1))),
           add(buffers.bias, problem.bias, "the bias",
               problem.layout(problem.writes).channels, 1),
           add(buffers.residual, problem.residual, "the residual", written, 1),
           add(buffers.out, problem.has_data_pass(), "the output", written, 0),
           add(buffers.dw, problem.wgrad, "dW", g.w_size(), prior),
           add(buffers.db, problem.has_bias_gradient(), "db",
               problem.layout(problem.sums).channels, prior),
       }) {
    PF_RETURN_IF_ERROR(status);
  }
  return tensors;
}

Status ProblemTensors::Fill(size_t index) const {
  const Entry& entry = entries_[index];
  PF_RETURN_IF_ERROR(entry.buffer.Poison());
  if (entry.deviation == 0) return OkStatus();
  return DispatchFloat(problem_.type, [&]<typename T>(T) {
    return LaunchForEachIndex(
        entry.buffer.bytes() / sizeof(T), context_.stream,
        FillNearlyNormal<T>{Scramble(Scramble(seed_) + index), entry.deviation,
                            reinterpret_cast<T*>(entry.buffer.data())});
  });
}

Status ProblemTensors::Reset() const {
  for (size_t i = 0; i < entries_.size(); ++i) PF_RETURN_IF_ERROR(Fill(i));
  return OkStatus();
}

Status ProblemTensors::ResetResults() const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].is_result) PF_RETURN_IF_ERROR(Fill(i));
  }
  return OkStatus();
}

Status ProblemTensors::Poison() const {
  for (const Entry& entry : entries_) PF_RETURN_IF_ERROR(entry.buffer.Poison());
  return OkStatus();
}

Status ProblemTensors::CheckGuards() const {
  for (const Entry& entry : entries_) {
    if (entry.is_result) PF_RETURN_IF_ERROR(entry.buffer.CheckGuards());
  }
  return OkStatus();
}

}  // namespace portafilter
