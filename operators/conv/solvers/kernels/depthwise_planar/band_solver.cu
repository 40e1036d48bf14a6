#include <algorithm>
#include <string>
#include <vector>

#include "operators/conv/solvers/kernels/depthwise_planar/band_layout.h"
#include "operators/conv/solvers/kernels/depthwise_planar/partial_sums.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"

namespace portafilter::planar {
namespace {

// A block's warps, and how many blocks should fit a multiprocessor.
struct Config {
  std::string name() const { return StrCat("w", warps, "b", blocks); }
  int64_t SharedBudget(const GpuInfo& gpu) const {
    constexpr int64_t kReserved = 1024;  // By the driver, for each block.
    return (static_cast<int64_t>(gpu.max_shared_bytes) + kReserved) / blocks -
           kReserved;
  }

  int warps;
  int blocks;
};

std::vector<Config> ConfigsFor(const ConvProblem& problem) {
  if (problem.wgrad) return {{4, 4}, {8, 2}, {2, 8}};
  return {{4, 5}, {8, 3}, {4, 6}, {4, 4}, {4, 3}, {2, 10}};
}

// Costs are rough cycles of a multiprocessor.
constexpr double kProductCost = 1.5;
constexpr double kStagedByteCost = 0.03;
constexpr double kWarpCost = 50;  // To start on a tile.

int ElementBytes(const ConvProblem& problem) {
  return static_cast<int>(SizeOf(problem.type));
}

// Whether a row of the band fits, before anything is computed from its size.
Status CheckReach(const ConvRequest& request) {
  const ConvGeometry& g = request.problem.geometry;
  constexpr int64_t kMostValues = 1 << 16;
  const int64_t terms = request.problem.dgrad() ? g.group_filters() : 1;
  if (terms * g.depth().reach() * g.height().reach() * g.width().reach() >
          kMostValues ||
      terms * g.depth().reach() * g.height().reach() > kMostValues / 64) {
    return Unsupported("the filter reaches too far for shared memory");
  }
  return OkStatus();
}

Status CheckShape(const GpuInfo& gpu, int64_t blocks, int64_t shared_bytes) {
  if (shared_bytes > static_cast<int64_t>(gpu.max_shared_bytes)) {
    return Unsupported("the filter reaches too far for shared memory");
  }
  return blocks <= INT32_MAX ? OkStatus()
                             : Unsupported("there are too many tiles");
}

StatusOr<ConvPlan> PlanDataPass(const ConvRequest& request,
                                const Config& config) {
  const ConvProblem& problem = request.problem;
  const int element = ElementBytes(problem);
  BandDataPass pass = {.band = MakeBand(problem, problem.writes)};
  const Band& band = pass.band;
  const int64_t channels = problem.layout(problem.writes).channels;
  pass.terms = static_cast<int>(problem.geometry.filters / channels);
  const int band_rows =
      pass.terms * band.kernel.layer * band.chunks * band.rows;
  pass.table_words = band_rows * kStep * (band.steps + 1);

  // Every other row is an odd multiple of 16 bytes on, so banks never clash.
  const auto box_of = [&](const Point& tile) {
    Box box = {SourceSize(band, tile, band.rows)};
    box.pitch = box.size.column;
    box.skew = kMaxAlignment / element;
    box.layer_pitch = box.RowOffset(box.size.row);
    return box;
  };
  const auto staged_bytes = [&](const Point& tile) {
    const Box box = box_of(tile);
    return int64_t{pass.terms} * box.size.layer * box.layer_pitch * element;
  };
  const auto bytes = [&](const Point& tile) {
    return staged_bytes(tile) +
           4 * (pass.table_words + config.warps * BandDataPass::kScratchFloats);
  };
  const int64_t slots = int64_t{request.gpu.multiprocessors} * config.blocks;
  const double task_cost =
      100 + kProductCost * band_rows * band.steps * 2 * element;
  const auto cost = [&](const Point& tile) {
    const int tasks = CeilDiv(tile.layer * tile.row / 2, pass.kTaskLines) *
                      (tile.column / kTaskColumns);
    // Other blocks make up for some of a warp's idle time.
    const double turns = 0.5 * (tasks + RoundUp(tasks, config.warps));
    return (channels * CountTiles(band, band.extent, tile) + slots / 2) *
           (turns * task_cost + kStagedByteCost * staged_bytes(tile) +
            kWarpCost * config.warps + 0.1 * pass.table_words);
  };
  const Point tile = ChooseTile(band, band.extent, 2,
                                config.SharedBudget(request.gpu), bytes, cost);
  const int64_t blocks = channels * CountTiles(band, band.extent, tile);
  PF_RETURN_IF_ERROR(CheckShape(request.gpu, blocks, bytes(tile)));

  const int threads = config.warps * kWarpSize;
  pass.tiling = MakeTiling(band, band.extent, tile, 2, pass.kTaskLines);
  pass.box = box_of(tile);
  AssignLanes(band.source, element, threads, pass.box);
  pass.tiles = Divisor(pass.tiling.count);
  pass.taps = Divisor(band.taps);
  pass.kernel_rows = Divisor(band.kernel.row);
  pass.kernel_columns = Divisor(band.kernel.column);
  const LaunchShape shape = {static_cast<unsigned>(blocks),
                             static_cast<unsigned>(threads),
                             static_cast<size_t>(bytes(tile))};
  return ConvPlan{0, [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
                    return LaunchBandDataPass(pass, shape, problem, buffers,
                                              launch.stream);
                  }};
}

// Rows are an odd multiple of 8 values apart, so banks never clash.
Box TransposableBox(const Point& size) {
  const int pitch = size.column | kStep;
  return {size, pitch, 0, size.row * pitch};
}

// Shares the band's units among warps. Returns how many blocks that takes.
int GroupUnits(int warps, int element, BandFilterPass& pass) {
  const Band& band = pass.band;
  pass.row_pairs = Divisor(CeilDiv(band.rows, 2));
  pass.band_chunks = Divisor(band.chunks);
  pass.units = band.kernel.layer * band.chunks * pass.row_pairs.value();
  const int groups =
      CeilDiv(pass.units, BandFilterPass::MostUnits(band.steps, element));
  const int blocks = CeilDiv(groups, warps);
  pass.groups_per_block = Divisor(CeilDiv(groups, blocks));
  pass.units_per_group =
      CeilDiv(pass.units, blocks * pass.groups_per_block.value());
  pass.shares = warps / pass.groups_per_block.value();
  return blocks;
}

StatusOr<ConvPlan> PlanFilterPass(const ConvRequest& request,
                                  const Config& config) {
  const ConvProblem& problem = request.problem;
  const int element = ElementBytes(problem);
  const Side target = problem.sums == Side::kX ? Side::kX : Side::kY;
  BandFilterPass pass = {.band = MakeBand(problem, target)};
  const Band& band = pass.band;
  const int sets = GroupUnits(config.warps, element, pass);
  const int warps = pass.shares * pass.groups_per_block.value();
  const int task_lines = 32 / element;
  // The odd rows of the band meet the target's last row one row later.
  Point extent = band.extent;
  if (band.rows > 1) ++extent.row;

  const auto source_box = [&](const Point& tile) {
    return TransposableBox(
        SourceSize(band, tile, 2 * pass.row_pairs.value() - 1));
  };
  const auto target_box = [](const Point& tile) {
    return TransposableBox({tile.layer, tile.row + 1, tile.column});
  };
  const auto bytes = [&](const Point& tile) {
    return int64_t{element} * (kTaskColumns + source_box(tile).elements() +
                               target_box(tile).elements());
  };
  const double task_cost =
      20 + kProductCost * pass.units_per_group * band.steps * kTaskSteps;
  const auto tile_cost = [&](const Point& tile) {
    const int tasks = CeilDiv(tile.layer * tile.row, task_lines) *
                      (tile.column / kTaskColumns);
    return warps * (CeilDiv(tasks, pass.shares) * task_cost + kWarpCost) +
           kStagedByteCost * bytes(tile);
  };
  const int64_t slots = int64_t{request.gpu.multiprocessors} * config.blocks;
  const int64_t per_part = problem.geometry.filters * sets;
  const Point tile = ChooseTile(
      band, extent, 1, config.SharedBudget(request.gpu), bytes,
      [&](const Point& tile) {
        return (per_part * CountTiles(band, extent, tile) + slots / 2) *
               tile_cost(tile);
      });
  const int64_t tiles = CountTiles(band, extent, tile);
  const int64_t shared_bytes = std::max<int64_t>(
      bytes(tile), int64_t{warps} * 16 * kStep * band.steps * sizeof(float));
  PF_RETURN_IF_ERROR(
      CheckShape(request.gpu, problem.geometry.filters * tiles, shared_bytes));

  const PartialSums sums(problem);
  const int64_t parts =
      ChooseParts(std::min(tiles, sums.MostRows(request.policy) / pass.shares),
                  per_part, slots, [&](int64_t count) {
                    return CeilDiv(tiles, count) * tile_cost(tile) +
                           warps * pass.units_per_group * kWarpCost;
                  });
  const int threads = warps * kWarpSize;
  pass.tiling = MakeTiling(band, extent, tile, 1, task_lines);
  pass.source_box = source_box(tile);
  pass.target_box = target_box(tile);
  AssignLanes(band.source, element, threads, pass.source_box);
  AssignLanes(band.target, element, threads, pass.target_box);
  pass.parts = Divisor(parts);
  pass.partials_stride = sums.stride();
  pass.weights = problem.geometry.w_size();
  pass.sums = problem.has_bias_gradient();
  const LaunchShape shape = {
      {static_cast<unsigned>(problem.geometry.filters * parts),
       static_cast<unsigned>(sets)},
      static_cast<unsigned>(threads),
      static_cast<size_t>(shared_bytes)};
  const int64_t rows = parts * pass.shares;
  return ConvPlan{
      sums.Bytes(rows),
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        PF_RETURN_IF_ERROR(LaunchBandFilterPass(
            pass, shape, problem.type, buffers.side(Opposite(target)),
            buffers.side(target), reinterpret_cast<float*>(launch.workspace),
            launch.stream));
        return sums.Reduce(rows, buffers, launch);
      }};
}

StatusOr<ConvPlan> Plan(const ConvRequest& request, const Config& config) {
  return request.problem.wgrad ? PlanFilterPass(request, config)
                               : PlanDataPass(request, config);
}

class DepthwiseBand final : public ConvSolver {
 public:
  DepthwiseBand()
      : ConvSolver("depthwise_band", Role::kKernel, feature::kEpilogue) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    PF_RETURN_IF_ERROR(CheckDepthwise(problem));
    if (!request.policy.tensor_cores)
      return Unsupported("it uses tensor cores");
    if (problem.has_data_pass() && problem.pass_count() > 1) {
      return Unsupported("it takes the data pass apart from the others");
    }
    PF_RETURN_IF_ERROR(CheckReach(request));
    // The most warps need the most shared memory.
    return Plan(request, {kMostBandThreads / kWarpSize, 1 << 10}).status();
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    std::vector<Candidate> candidates;
    for (const Config& config : ConfigsFor(request.problem)) {
      candidates.push_back({config.name()});
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    // It computes at stride one, whole fragments of a band with its zeros.
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    double product_bytes = BytesOf(problem, g.batch * g.filters);
    for (const ConvAxis& axis : g.axes) {
      const int64_t extent = axis.out * axis.stride;
      product_bytes *= static_cast<double>(
          &axis == &g.width() ? RoundUp(extent, 2 * kStep) *
                                    RoundUp(axis.reach() + kStep, kStep)
                              : extent * axis.kernel);
    }
    // Each filter of a channel reads it again.
    return Work{StrCat("depthwise_band", PassSuffix(problem)),
                LeastBytes(problem) +
                    BytesOf(problem, (g.group_filters() - 1) * g.x_size()),
                product_bytes};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request, const std::string& name,
                           InnerPlanner& /*inner*/) const override {
    for (const Config& config : ConfigsFor(request.problem)) {
      if (config.name() == name) return Plan(request, config);
    }
    return Unsupported("there is no configuration '", name, "'");
  }
};

}  // namespace
}  // namespace portafilter::planar

namespace portafilter {

const ConvSolver& DepthwiseBandSolver() {
  static const auto* const solver = new planar::DepthwiseBand;
  return *solver;
}

}  // namespace portafilter
