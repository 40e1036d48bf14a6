// Estimates a tiling's clocks on one multiprocessor, as if the GPU's memory had
// no limit but its latency.
#include <algorithm>
#include <cmath>

#include "operators/conv/solvers/kernels/halo/tiling.h"

namespace portafilter::halo {
namespace {

// Fitted on an H100 to the times of up to 16 tilings for each of 520 layers. On
// those, the first choice is 2.5% slower than the best, in the mean.
constexpr double kSharedBytesPerClock = 172;
constexpr double kCacheBytesPerClock = 55;
constexpr double kBoxRowClocks = 1.4;
constexpr double kInputLatency = 1650;
constexpr double kWeightLatency = 690;
constexpr double kStageClocks = 110;
constexpr double kStepClocks = 6;
constexpr double kHandoverClocks = 1130;
constexpr double kJobClocks = 200;
// The rest are for a warp to take 32 values in each lane through something.
constexpr double kStoreClocks = 930;
constexpr double kResidualClocks = 990;
constexpr double kStatisticsClocks = 280;
constexpr double kTransformClocks = 470;
constexpr double kAddClocks = 670;
constexpr double kLightStepClocks = 60;
constexpr double kHeavyStepClocks = 980;
// Of those two, in a prologue that has a loop of its own.
constexpr double kUsualPrologueShare = 0.52;

// Those for a target in NCHW are rough, from a few layers.
double StoreClocks(const Layer& layer, const Tiling& tiling) {
  constexpr int kSectorPixels = 16;
  constexpr double kWholeSectors = 1600;
  constexpr double kPartsOfSectors = 6000;
  if (!layer.writes_planes) return kStoreClocks;
  return tiling.tile[2] >= kSectorPixels ? kWholeSectors : kPartsOfSectors;
}

double StepClocks(const ConvStep& step) {
  if (step == ConvStep() || step == ConvStep{ConvStep::kActivate}) return 0;
  if (step.reads_image()) return kAddClocks;
  const bool is_light =
      step.kind != ConvStep::kSnake &&
      (IsClamp(step.activation) || step.activation == Activation::kLeakyRelu);
  return is_light ? kLightStepClocks : kHeavyStepClocks;
}

double StepClocks(const ConvSteps& steps) {
  double clocks = 0;
  for (const ConvStep& step : steps) clocks += StepClocks(step);
  return clocks;
}

double EpilogueClocks(const ConvProblem& problem, const Layer& layer,
                      const Tiling& tiling) {
  const SumShape& shape = tiling.shape();
  const double chunk =
      StoreClocks(layer, tiling) +
      (problem.statistics ? kStatisticsClocks : 0) + StepClocks(problem.after) +
      StepClocks(ConvStep{ConvStep::kActivate, problem.activation}) +
      (problem.residual ? kResidualClocks : 0);
  // A lone fragment has half the values, but all of the waiting.
  const double sets = shape.fragments == 1 ? 0.65 : shape.fragment_sets();
  return kJobClocks +
         chunk * sets * CeilDiv(layer.columns(), 32) / tiling.column_tiles;
}

// Those that lie wholly in the padding are skipped.
double BoxesOfJob(const Layer& layer, const Tiling& tiling) {
  double boxes = 1;
  for (int a = 0; a < 3; ++a) {
    if (tiling.boxes[a] == 1) continue;
    const auto met = static_cast<double>(
        BoxesAlong(layer.axes[a], tiling.tile[a], tiling.tiles[a]));
    boxes *= std::max(met / tiling.tiles[a], 1.0);
  }
  return boxes;
}

// What the short phases leave of those, in the mean.
double ShareOfTaps(const Layer& layer, const Tiling& tiling) {
  double share = 1;
  for (int a = 0; a < 3; ++a) {
    if (!tiling.SkipsTap(layer, a)) continue;
    const Layer::Axis& axis = layer.axes[a];
    share *=
        1 - static_cast<double>(axis.short_phases) / axis.phases / axis.taps;
  }
  return share;
}

// Near the largest, and more where others come close to it.
double Bottleneck(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    const double fourth = time * time * time * time;
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

}  // namespace

double EstimateClocks(const ConvRequest& request, const Layer& layer,
                      const Tiling& tiling) {
  const ConvProblem& problem = request.problem;
  const SumShape& shape = tiling.shape();
  const bool transforms = HasSteps(problem.before);
  const double taps = ShareOfTaps(layer, tiling);
  const double boxes = std::max(taps * BoxesOfJob(layer, tiling), 1.0);
  const double stages = boxes * tiling.blocks;
  const double steps = boxes * tiling.box_steps;
  const double products =
      2 * steps * shape.stacked_taps() * shape.fragments * tiling.warpgroups();
  const double input_bytes = stages * tiling.box_pixels() * tiling.row_bytes();
  const double weight_bytes = tiling.resident ? 0 : steps * tiling.step_bytes();

  const double tensor = products * shape.columns / 2;
  // A pair reads four slices of a box in place of six.
  const double rows = shape.paired ? 16 * 4 / 6.0 : 16;
  const double shared = products * (rows + shape.columns / 4.0) +
                        (input_bytes * (transforms ? 3 : 1) + weight_bytes) /
                            kSharedBytesPerClock;
  const double cache = (input_bytes + weight_bytes) / kCacheBytesPerClock;
  const double copying = kBoxRowClocks * stages * tiling.box_pixels();
  const double share = Prologue::Of(problem.before).function == Prologue::kOther
                           ? 1
                           : kUsualPrologueShare;
  // A warpgroup takes 8 KiB at a time.
  const double box_transform =
      transforms ? CeilDiv(tiling.box_pixels() * tiling.row_bytes(), 8192) *
                       (kTransformClocks + share * StepClocks(problem.before))
                 : 0;
  const double input_waits =
      stages * (kInputLatency + box_transform) / (tiling.input_stages - 1);
  const double weight_waits = weight_bytes / tiling.weight_stage_bytes() *
                              kWeightLatency /
                              std::max(tiling.weight_stages - 1, 1);
  const double main =
      Bottleneck({std::max(tensor, shared), cache, copying, input_waits,
                  stages * box_transform, weight_waits}) +
      kStageClocks * stages + kStepClocks * steps * shape.stacked_taps() +
      kHandoverClocks;

  const double epilogue = EpilogueClocks(problem, layer, tiling);
  const double job = tiling.cooperative
                         ? main + epilogue
                         : Bottleneck({main, (main + epilogue) / 2});
  // Some block has one job of the longest phase more than its share.
  return (CeilDiv(tiling.jobs, tiling.grid) - 1) * job + main / taps +
         epilogue + box_transform;
}

}  // namespace portafilter::halo
