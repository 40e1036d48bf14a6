#include "tools/gradcheck/checker.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <set>
#include <vector>

#include "tools/gradcheck/probe.h"
#include "tools/gradcheck/projection.h"

namespace portafilter {
namespace {

using Values = Projection::Values;

// Stands for a random direction through all of a blob's elements, which shows
// a fault in those that the sample misses.
constexpr int64_t kAllElements = -1;

// Each probe runs the net twice, so a larger net gets fewer.
int64_t SamplesPerBlob(int64_t net_elements) {
  return std::clamp<int64_t>((1 << 22) / (net_elements + 1), 2, 64);
}

// The elements to probe. A sample has both ends, where faults gather.
std::set<int64_t> ChooseProbes(int64_t size, int64_t samples,
                               std::mt19937_64& random) {
  std::set<int64_t> chosen = {0, size - 1};
  while (std::ssize(chosen) < std::min(size, samples)) {
    chosen.insert(static_cast<int64_t>(random() % size));
  }
  if (size > samples) chosen.insert(kAllElements);
  return chosen;
}

// Probes one variable.
struct Prober {
  StatusOr<Slopes> Measure(const Values& direction, double step) {
    const auto moved = [&](double distance) {
      Values values = start;
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] += distance * direction[i];
        if (projection.type() == DataType::kFloat32) {
          values[i] = static_cast<float>(values[i]);
        }
      }
      return values;
    };
    const Values ahead = moved(step);
    const Values behind = moved(-step);
    // The steps as they were rounded.
    double predicted = 0;
    for (size_t i = 0; i < start.size(); ++i) {
      predicted += gradient[i] * (ahead[i] - behind[i]);
    }
    PF_ASSIGN_OR_RETURN(const auto up, projection.Move(blob, ahead, net));
    PF_ASSIGN_OR_RETURN(const auto down, projection.Move(blob, behind, net));
    return Slopes{.analytic = predicted / (2 * step),
                  .central = (up.amount - down.amount) / (2 * step),
                  .bend = std::abs(up.amount + down.amount) / step,
                  .noise = (up.noise + down.noise) / (2 * step)};
  }

  StatusOr<Probe> Along(int64_t element, std::mt19937_64& random) {
    Values direction(start.size());
    double typical = RootMeanSquare(gradient);
    if (element == kAllElements) {
      for (double& part : direction) part = 2 * UnitRandom(random) - 1;
      typical *= std::sqrt(static_cast<double>(start.size()));
    } else {
      direction[element] = 1;
    }
    const double size = RootMeanSquare(start);
    return ProbeSlope(projection.type(), typical, [&](double step) {
      return Measure(direction, step * size);
    });
  }

  Projection& projection;
  const std::string& blob;
  Net net;
  Values start;
  Values gradient;
};

StatusOr<BlobCheck> ProbeBlob(Prober& prober, int64_t samples,
                              std::mt19937_64& random) {
  const int64_t size = std::ssize(prober.start);
  const DataType type = prober.projection.type();
  const auto errors = [&](double error) {
    return StrCat(std::setprecision(2), "error ", error, " (limit ",
                  GradientTolerance(type), " in ", type, ")");
  };
  const std::set<int64_t> elements = ChooseProbes(size, samples, random);
  double worst = 0;
  int64_t on_kinks = 0;
  for (const int64_t element : elements) {
    PF_ASSIGN_OR_RETURN(const Probe probe, prober.Along(element, random));
    if (probe.verdict == Probe::kDiffers) {
      return BlobCheck{
          prober.blob, BlobCheck::kFailed,
          StrCat(std::setprecision(9), errors(probe.error), ", ",
                 element == kAllElements ? "along a random direction"
                                         : StrCat("at element ", element),
                 ": analytic ", probe.slopes.analytic, ", numerical ",
                 probe.slopes.central)};
    }
    if (probe.verdict == Probe::kOnKink) {
      ++on_kinks;
    } else {
      worst = std::max(worst, probe.error);
    }
  }
  if (2 * on_kinks > std::ssize(elements)) {
    return BlobCheck{prober.blob, BlobCheck::kFailed,
                     "the outputs are too rough or noisy in it to check"};
  }
  return BlobCheck{
      prober.blob, BlobCheck::kPassed,
      StrCat(errors(worst), ", ", std::min(size, samples), " of ", size,
             " elements", size > samples ? " and a random direction" : "",
             on_kinks > 0 ? StrCat(", less ", on_kinks, " on a kink") : "")};
}

StatusOr<BlobCheck> CheckBlob(Projection& projection, const std::string& blob,
                              int64_t samples, std::mt19937_64& random) {
  const Tensor& tensor = projection.Blob(blob);
  const Tensor* gradient = projection.GradientOf(blob);
  if (gradient == nullptr) {
    return BlobCheck{blob, BlobCheck::kSkipped, "no gradient reaches it"};
  }
  if (!gradient->defined() || gradient->shape() != tensor.shape()) {
    return BlobCheck{
        blob, BlobCheck::kFailed,
        StrCat("its shape is ", ShapeToString(tensor.shape()),
               ", but its gradient's is ", ShapeToString(gradient->shape()))};
  }
  if (tensor.size() == 0) {
    return BlobCheck{blob, BlobCheck::kSkipped, "it has no elements"};
  }
  PF_ASSIGN_OR_RETURN(Net net, projection.Downstream(blob));
  Prober prober{projection, blob, std::move(net)};
  PF_ASSIGN_OR_RETURN(prober.start, tensor.ToValues());
  PF_ASSIGN_OR_RETURN(prober.gradient, gradient->ToValues());
  PF_ASSIGN_OR_RETURN(BlobCheck check, ProbeBlob(prober, samples, random));
  PF_RETURN_IF_ERROR(projection.Move(blob, prober.start, prober.net).status());
  return check;
}

Status CheckAll(Projection& projection, const GradientCheckOptions& options,
                std::mt19937_64& random) {
  const int64_t samples = SamplesPerBlob(projection.CountElements());
  std::vector<std::string> failed;
  bool any_passed = false;
  for (const std::string& blob : projection.variables()) {
    PF_ASSIGN_OR_RETURN(const BlobCheck check,
                        CheckBlob(projection, blob, samples, random));
    if (options.report) options.report(check);
    if (check.verdict == BlobCheck::kFailed) failed.push_back(blob);
    any_passed |= check.verdict == BlobCheck::kPassed;
  }
  if (!failed.empty()) {
    return InternalError("the gradient check failed for '",
                         StrJoin(failed, "', '"), "'");
  }
  return any_passed ? OkStatus()
                    : InvalidArgument("no blob has a gradient to check");
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const BlobCheck& check) {
  constexpr const char* kVerdicts[] = {"ok", "FAILED", "skipped"};
  return out << check.blob << ": " << kVerdicts[check.verdict] << ", "
             << check.detail;
}

Status CheckGradients(const Registry& registry, const NetDef& net,
                      const Workspace& inputs,
                      const GradientCheckOptions& options) {
  Status started;
  for (const DataType type : {DataType::kFloat64, DataType::kFloat32}) {
    std::mt19937_64 random(options.seed);
    Projection projection(registry, options.device, type);
    started = projection.Start(net, inputs, random);
    if (started.ok()) return CheckAll(projection, options, random);
    // Only a refusal of the type is a reason to settle for less.
    if (started.code() != StatusCode::kInvalidArgument &&
        started.code() != StatusCode::kUnsupported) {
      break;
    }
  }
  return started;
}

}  // namespace portafilter
