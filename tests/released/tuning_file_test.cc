// Release 0.1.0 wrote this file on an H100, for tools/bench/layers.csv.
#include "operators/conv/selection/tuning_file.h"

#include <fstream>
#include <optional>
#include <regex>
#include <string>

#include "operators/conv/selection/search.h"
#include "operators/conv/solvers/solver_list.h"
#include "proto/tuning.pb.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr char kPath[] = "tests/released/0.1.0/tuning.pb";

TEST(ReleasedTuningFileTest, EveryRecordIsFoundAndOurKernelsStillBuild) {
  std::ifstream stream(kPath, std::ios::binary);
  TuningRecords stored;
  ASSERT_TRUE(stored.ParseFromIstream(&stream));
  ASSERT_EQ(stored.records_size(), 80);

  TuningFile file(kPath);
  const ConvPlanner planner(GpuSolvers());
  int built = 0;
  for (const TuningRecord& record : stored.records()) {
    SCOPED_TRACE(record.key());
    ASSERT_OK_AND_ASSIGN(
        const ConvProblem problem,
        ParseProblem(record.key().substr(0, record.key().find(" | "))));
    ConvRequest request = {problem,
                           {.workspace_limit = kNoLimit},
                           {"NVIDIA H100 80GB HBM3", 90, 132, size_t{80} << 30,
                            50 << 20, 227 << 10},
                           /*cudnn_version=*/91900};
    request.policy = request.policy.For(problem);
    const std::optional<Winner> winner = file.Find(KeyOf(request));
    ASSERT_TRUE(winner.has_value());
    EXPECT_EQ(winner->choice.solver, record.choice().solver());
    EXPECT_EQ(winner->timed_on, "") << "so that a search reconsiders it";

    // NVIDIA's libraries need a GPU, and a build may lack warpgroup's kernels.
    const std::string choice = StrCat(winner->choice);
    if (std::regex_search(choice, std::regex("cudnn|\\bpointwise|warpgroup")))
      continue;
    EXPECT_OK(planner.Replay(request, winner->choice));
    ++built;
  }
  EXPECT_GT(built, 30);
}

}  // namespace
}  // namespace portafilter
