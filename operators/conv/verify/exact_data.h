// Inputs for which a convolution has one right answer, and a cheap one.
//
// Every value is a small odd integer times a power of two. Each type holds it
// exactly, and so does TF32. Sums are as large as float32 can add up exactly in
// any order, which is far too large for 16 bits.
//
// The tensor that the data pass reads, the "factored" one, is a product of a
// random factor for each channel and one for each position. So the sum over the
// channels moves into the filter, and the right answer costs one product for
// each tap. The other tensors are random throughout. Such products span all
// tensors and a convolution is linear, so a plan that is wrong for some input
// is wrong for nearly all of these, as in Freivalds' test.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_DATA_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_DATA_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "operators/conv/problem.h"
#include "operators/conv/verify/hash.h"

namespace portafilter {

// A thread makes and checks that many neighbouring channels of one position.
inline constexpr int kChunkChannels = 8;
using Chunk = std::array<int, kChunkChannels>;

// The integers of one problem. A position counts through the whole batch.
class ExactData {
 public:
  // What 1 stands for in X and Y.
  static constexpr float kImageUnit = 0x1p-7F;

  explicit ExactData(const ConvProblem& problem) {
    const ConvGeometry& g = problem.geometry;
    if (problem.has_data_pass()) {
      factored_ = problem.fprop() ? Side::kX : Side::kY;
    } else {
      factored_ = problem.sums == Side::kX ? Side::kY : Side::kX;
    }
    data_terms_ = static_cast<double>(
        g.taps() * (problem.dgrad() ? g.group_filters() : g.group_channels()));
    gradient_terms_ = static_cast<double>(g.batch * g.y_positions());
    const auto positions = static_cast<double>(
        g.batch * std::max(g.x_positions(), g.y_positions()));
    position_bits_ =
        std::max(data_terms_, positions) > 0x1p26 ? 1 : kFactorBits;

    const double factored = Rms(kFactorBits) * Rms(position_bits_);
    filter_bits_ = BitsFor(factored * std::sqrt(data_terms_));
    image_bits_ = BitsFor(problem.wgrad ? factored * std::sqrt(gradient_terms_)
                                        : std::sqrt(positions));
    // Outputs near 2 saturate no activation.
    const double output = factored * Rms(filter_bits_) * std::sqrt(data_terms_);
    filter_unit_ = std::exp2(std::round(std::log2(2 / output))) / kImageUnit;
    output_rms_ = output * output_unit();
    gradient_rms_ = factored * Rms(image_bits_) * std::sqrt(gradient_terms_) *
                    kImageUnit * kImageUnit;
  }

  __host__ __device__ Side factored() const { return factored_; }
  __host__ __device__ Side unfactored() const {
    return factored_ == Side::kX ? Side::kY : Side::kX;
  }
  __host__ __device__ float filter_unit() const { return filter_unit_; }
  __host__ __device__ float output_unit() const {
    return filter_unit_ * kImageUnit;
  }

  // How many terms a value of the data pass and of dW has, and its usual size.
  double data_terms() const { return data_terms_; }
  double gradient_terms() const { return gradient_terms_; }
  double output_rms() const { return output_rms_; }
  double gradient_rms() const { return gradient_rms_; }

  // The same data with the filter, the bias and the residual negated.
  ExactData Negated() const {
    ExactData negated = *this;
    negated.sign_ = -sign_;
    return negated;
  }

  __device__ int ChannelFactor(int64_t channel) const {
    return Odd(Draw(kChannelStream, channel), kFactorBits);
  }
  __device__ int PositionFactor(int64_t position) const {
    return Odd(Draw(kPositionStream, position), position_bits_);
  }

  __device__ Chunk Image(Side side, int64_t position, int64_t chunk) const {
    const bool is_factored = side == factored_;
    const int factor = is_factored ? PositionFactor(position) : 0;
    const uint64_t bytes =
        is_factored ? 0 : Draw(kImageStream, (chunk << 36) + position);
    Chunk values;
#pragma unroll
    for (int i = 0; i < kChunkChannels; ++i) {
      values[i] = is_factored
                      ? factor * ChannelFactor(chunk * kChunkChannels + i)
                      : Odd(bytes >> (8 * i), image_bits_);
    }
    return values;
  }

  // These two take an index in memory.
  __device__ int Filter(int64_t index) const {
    return sign_ * Odd(Draw(kFilterStream, index), filter_bits_);
  }
  // What is added to a sum: the bias, the residual, or an earlier gradient. It
  // has more bits than TF32 where its type has, to show a bias that is rounded.
  __device__ float Addend(ConvTensor tensor, DataType type,
                          int64_t index) const {
    constexpr int kMost = 1 << 14;
    const auto integer =
        static_cast<int>(Draw(tensor, index) % (2 * kMost)) - kMost;
    float value = sign_ * integer * output_unit();
    if (tensor == ConvTensor::kDb) value = integer * kImageUnit;
    if (tensor == ConvTensor::kDw) value = integer * kImageUnit * kImageUnit;
    if (type == DataType::kFloat16) return Half(value);
    return type == DataType::kBFloat16 ? float{BFloat16(value)} : value;
  }

  // Of a step. It is under 2, and every type holds it.
  __device__ float Operand(ConvTensor tensor, int64_t index) const {
    return sign_ * Odd(Draw(tensor, index), kMostBits) * 0x1p-6F;
  }

  // The rows of an operand before the convolution repeat after so many.
  static constexpr int kSampleKinds = 3;

  // A position's factor is one of so many, and this is which.
  static constexpr int kFactors = 16;
  static __device__ int IndexOfFactor(int factor) {
    return (factor + kFactors - 1) / 2;
  }

 private:
  // A product of two factors fits the eight bits of bfloat16.
  static constexpr int kFactorBits = 4;
  static constexpr int kMostBits = 7;
  static constexpr int kChannelStream = 1;
  static constexpr int kPositionStream = 2;
  static constexpr int kImageStream = 3;
  static constexpr int kFilterStream = 4;
  static constexpr int kFirstTensorStream = 5;

  static __device__ uint64_t Draw(uint64_t stream, int64_t index) {
    return Scramble((stream << 59) + index);
  }
  static __device__ uint64_t Draw(ConvTensor tensor, int64_t index) {
    return Draw(kFirstTensorStream + static_cast<int>(tensor), index);
  }

  // Below 2^bits, and never zero, so that no missing term goes unseen.
  static __device__ int Odd(uint64_t byte, int bits) {
    const int magnitude = (static_cast<int>(byte) & ((1 << bits) - 1)) | 1;
    return (byte & 0x80) == 0 ? magnitude : -magnitude;
  }

  static double Rms(int bits) { return std::sqrt(((1 << 2 * bits) - 1) / 3.0); }

  // For the last factor of sums that have that size without it.
  static int BitsFor(double rms) {
    // A 256th of what float32 holds, which leaves room for the tails.
    constexpr double kWantedRms = 1 << 16;
    int bits = 1;
    while (bits < kMostBits && rms * Rms(bits + 1) <= kWantedRms) ++bits;
    return bits;
  }

  Side factored_;
  int position_bits_, filter_bits_, image_bits_;
  int sign_ = 1;
  float filter_unit_;
  double data_terms_, gradient_terms_, output_rms_, gradient_rms_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_DATA_H_
