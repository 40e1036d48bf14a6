#include "tools/gradcheck/probe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

namespace portafilter {
namespace {

constexpr std::array kFloat64Steps = {1e-5, 1e-7, 1e-8, 1e-9};
constexpr std::array kFloat32Steps = {1e-2, 3e-3, 1e-3, 3e-4};

// Whether the two measurements agree far better with each other than with the
// gradient.
bool Confirms(const Slopes& longer, const Slopes& shorter) {
  const double gap = std::abs(longer.central - longer.analytic);
  return std::abs(shorter.central - longer.central) < gap / 10 &&
         shorter.bend < gap / 2;
}

}  // namespace

double GradientTolerance(DataType type) {
  return type == DataType::kFloat64 ? 1e-6 : 1e-2;
}

StatusOr<Probe> ProbeSlope(
    DataType type, double typical,
    const std::function<StatusOr<Slopes>(double step)>& measure) {
  const double tolerance = GradientTolerance(type);
  std::optional<Probe> previous;
  for (const double step :
       type == DataType::kFloat64 ? kFloat64Steps : kFloat32Steps) {
    PF_ASSIGN_OR_RETURN(const Slopes slopes, measure(step));
    if (previous && Confirms(previous->slopes, slopes)) return *previous;
    const double scale = std::max(typical, std::abs(slopes.central)) +
                         slopes.noise / tolerance +
                         std::numeric_limits<double>::min();
    const double error = std::abs(slopes.central - slopes.analytic) / scale;
    if (error <= tolerance) return Probe{Probe::kAgrees, slopes, error};
    previous = {Probe::kDiffers, slopes, error};
  }
  if (std::isfinite(previous->error)) previous->verdict = Probe::kOnKink;
  return *previous;
}

}  // namespace portafilter
