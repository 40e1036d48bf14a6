#include "graph/passes/weight_range.h"

#include <cmath>
#include <vector>

namespace portafilter {
namespace {

// Between these, a number is normal in every float type.
constexpr double kLeastNormalHalf = 0x1p-14;
constexpr double kLargestHalf = 65504;

// Times the largest float16 input, this is still far below the least output.
// Training leaves dead channels with such weights.
constexpr double kInvisibleInHalf = 1e-15;

double Epsilon(DataType type) {
  if (type == DataType::kFloat16) return 0x1p-10;
  if (type == DataType::kBFloat16) return 0x1p-7;
  return type == DataType::kFloat32 ? 0x1p-23 : 0x1p-52;
}

double RoundTo(DataType type, double value) {
  return DispatchFloat(type, [&]<typename T>(T) {
    return static_cast<double>(T(static_cast<Accumulator<T>>(value)));
  });
}

}  // namespace

WeightChannels::WeightChannels(const Shape& shape)
    : inner_(NumElements(shape)), runs_(1) {}

WeightChannels::WeightChannels(const Shape& shape, size_t axis, int64_t groups)
    : groups_(groups),
      per_group_(shape[axis]),
      inner_(NumElements(std::span(shape).subspan(axis + 1))),
      runs_(inner_ == 0 ? 0 : NumElements(shape) / inner_) {}

std::optional<WeightChannels> FilterChannels(const Node& layer,
                                             const Shape& filter) {
  if (filter.size() < 2) return std::nullopt;
  if (layer.traits.layer != LayerKind::kTransposedConvolution) {
    return WeightChannels(filter, 0, 1);
  }
  const int64_t groups = layer.args.Int("group");
  if (filter[0] % groups != 0) return std::nullopt;
  return WeightChannels(filter, layer.ChannelAxis(filter.size()), groups);
}

RangeFit FitIn(DataType type, const Tensor& weights,
               const WeightChannels& channels, std::span<const double> scale) {
  struct SumsOfSquares {
    double weight = 0;
    double error = 0;
  };
  std::vector<SumsOfSquares> sums(channels.count());
  bool finite = true;
  DispatchFloat(weights.type(), [&]<typename T>(T) {
    channels.ForEachRun([&](int64_t channel, int64_t begin, int64_t end) {
      const double factor = scale.empty() ? 1 : scale[channel];
      for (int64_t i = begin; i < end; ++i) {
        const double exact = factor * weights.data<T>()[i];
        sums[channel].weight += exact * exact;
        const double size = std::abs(exact);
        if (size >= kLeastNormalHalf && size <= kLargestHalf) continue;
        const double rounded = RoundTo(type, exact);
        finite = finite && std::isfinite(rounded);
        sums[channel].error += (rounded - exact) * (rounded - exact);
      }
    });
  });
  if (!finite) return RangeFit::kOverflows;
  const double invisible = type == DataType::kFloat16 ? kInvisibleInHalf : 0;
  for (const auto& [weight, error] : sums) {
    if (std::sqrt(error) > Epsilon(type) * std::sqrt(weight) + invisible) {
      return RangeFit::kUnderflows;
    }
  }
  return RangeFit::kFits;
}

}  // namespace portafilter
