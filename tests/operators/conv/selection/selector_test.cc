// Selection, with solvers and a lab that only pretend.
#include "operators/conv/selection/selector.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <thread>
#include <utility>

#include "core/io/file.h"
#include "operators/conv/plan_cache.h"
#include "operators/conv/solvers/rewrites/split_passes.h"
#include "tests/support/log_capture.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

using Role = ConvSolver::Role;

struct Engine {
  double microseconds = 100;
  size_t workspace = 0;
  double extra_microseconds = 0;
  bool wrong = false;
  bool unlikely = false;
  Status building;
  Status running;
  int slow_timings = 0;  // So many, at first, meet a throttled card.
};

// A fake plan lists its engines through the output pointer.
using Engines = std::vector<const Engine*>;

StatusOr<Engines> EnginesThatRun(const ConvPlan& plan) {
  Engines engines;
  PF_RETURN_IF_ERROR(plan.run({.out = &engines}, {}));
  return engines;
}

const Engine* EngineThatRuns(const ConvPlan& plan) {
  const StatusOr<Engines> engines = EnginesThatRun(plan);
  return engines.ok() ? engines->back() : nullptr;
}

class FakeSolver final : public ConvSolver {
 public:
  FakeSolver(std::string_view name, Role role)
      : ConvSolver(name, role, feature::kPlain) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.pass_count() == 1 ? refusal
                                             : Unsupported("one pass");
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    ++listings;
    std::vector<Candidate> candidates;
    candidates.reserve(engines.size());
    for (const auto& [name, engine] : engines) {
      if (engine.unlikely && !request.wants_more_candidates) continue;
      candidates.push_back({name, engine.extra_microseconds});
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    return Work{
        .kernel = "copy",
        .launches = request.problem.order == Order::kNchw ? launches : 1};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& /*request*/,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    if (!engines.contains(config)) return InvalidArgument("no such engine");
    const Engine* engine = &engines.at(config);
    PF_RETURN_IF_ERROR(engine->building);
    return ConvPlan{engine->workspace,
                    [engine](const ConvBuffers& buffers, const ConvLaunch&) {
                      static_cast<Engines*>(buffers.out)->push_back(engine);
                      return engine->running;
                    }};
  }

  std::map<std::string, Engine> engines;
  Status refusal;
  double launches = 1;  // For an NCHW problem.
  mutable int listings = 0;
};

class FakeLab final : public ConvLab {
 public:
  StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& /*request*/) override {
    PF_RETURN_IF_ERROR(preparing);
    return std::make_unique<Trial>(*this);
  }
  double Seconds() override { return clock; }

  Status preparing;
  size_t memory = kNoLimit;
  double seconds_to_time = 0;
  double clock = 0;
  int verified = 0;
  std::map<const Engine*, int> timings;

 private:
  class Trial final : public ConvTrial {
   public:
    explicit Trial(FakeLab& lab) : lab_(lab) {}

    Status Verify(const ConvPlan& plan) override {
      ++lab_.verified;
      if (plan.workspace_bytes > lab_.memory) return OutOfMemory("no room");
      PF_ASSIGN_OR_RETURN(const Engines engines, EnginesThatRun(plan));
      return std::ranges::any_of(engines, &Engine::wrong)
                 ? InternalError("bad sum")
                 : OkStatus();
    }
    StatusOr<double> Microseconds(const ConvPlan& plan, int /*runs*/) override {
      lab_.clock += lab_.seconds_to_time;
      if (plan.workspace_bytes > lab_.memory) return OutOfMemory("no room");
      PF_ASSIGN_OR_RETURN(const Engines engines, EnginesThatRun(plan));
      const Engine* engine = engines.back();
      const bool slowed = engine->slow_timings > lab_.timings[engine]++;
      return engine->microseconds * (slowed ? 1.35 : 1);
    }

   private:
    FakeLab& lab_;
  };
};

ConvPolicy Search() { return {.search = true}; }

class SelectorTest : public testing::Test {
 protected:
  SelectorTest() {
    own_.engines["a"] = {.microseconds = 90, .extra_microseconds = 1000};
    library_.engines["e1"] = {.microseconds = 100, .workspace = 1000};
    library_.engines["e2"] = {.microseconds = 50, .workspace = 100};
    forced_.engines["n"] = {.workspace = kDefaultWorkspaceLimit + 1};
    last_.engines[""] = {.microseconds = 1};
    std::filesystem::remove_all(folder_);
    Restart();
  }

  // As a new process would.
  void Restart(bool checks_plans = true) {
    selector_ = std::make_unique<ConvSelector>(
        SolverList{&own_, &SplitPassesSolver(), &library_, &forced_, &last_},
        path_, checks_plans, [this] { return revision_; });
  }

  StatusOr<Selection> Select(const ConvPolicy& policy) {
    return selector_->Select({problem_, policy, {.name = gpu_}, cudnn_}, lab_);
  }

  // "solver:config by source", or the error.
  std::string Decide(const ConvPolicy& policy = {}) {
    const StatusOr<Selection> selection = Select(policy);
    return selection.ok() ? StrCat(selection->choice, " by ", selection->source)
                          : StrCat(selection.status());
  }

  FakeSolver own_{"own", Role::kKernel};
  FakeSolver library_{"library", Role::kKernel};
  FakeSolver forced_{"forced", Role::kForced};
  FakeSolver last_{"last", Role::kLastResort};
  FakeLab lab_;
  // A warning is given once in a process, so each test has its own batch.
  static inline int tests_ = 0;
  ConvProblem problem_ =
      *ParseProblem(StrCat("fprop f32 nchw n", ++tests_, " c2 k2 i8 o8"));
  std::string gpu_ = "one";
  size_t cudnn_ = 91900;
  std::string revision_ = "first";
  const std::string folder_ =
      testing::TempDir() + "/" +
      testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string path_ = folder_ + "/new/tuning.pb";
  std::unique_ptr<ConvSelector> selector_;
};

TEST_F(SelectorTest, TheRuleTimesNothingAndKeepsTheLimit) {
  EXPECT_EQ(Decide(), "library:e1 by rule");
  EXPECT_EQ(Decide({.workspace_limit = 999}), "library:e2 by rule");
  EXPECT_EQ(Decide({.workspace_limit = 0}), "own:a by rule");
  own_.refusal = Unsupported("no");
  EXPECT_EQ(Decide({.workspace_limit = 0}), "last by rule");
  EXPECT_TRUE(lab_.timings.empty());
}

TEST_F(SelectorTest, APlanIsCheckedOnce) {
  problem_.wgrad = true;
  EXPECT_TRUE(Select({})->checked);
  EXPECT_TRUE(Select({.deterministic = true})->checked);
  EXPECT_EQ(lab_.verified, 1);
  problem_.alignment = 4;
  ASSERT_OK(Select({}));
  EXPECT_EQ(lab_.verified, 2);
}

TEST_F(SelectorTest, OnlyThePartAtFaultIsDroppedWithOneWarning) {
  library_.engines["e1"].wrong = true;
  problem_.wgrad = true;
  forced_.engines["n"].workspace = 0;
  LogCapture log;
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(Decide({.forced = {kNotForced, 1, kNotForced}}),
              "split(library:e2 forced:n) by rule");
  }
  EXPECT_EQ(log.Count("dropped library:e1 for fprop f32"), 1);
  EXPECT_EQ(log.Count("failed its check"), 1);
}

TEST_F(SelectorTest, AFailureBringsOutTheUnlikelyCandidates) {
  library_.engines["e1"].wrong = library_.engines["e2"].wrong = true;
  library_.engines["e3"] = {.unlikely = true};
  EXPECT_EQ(Decide(), "library:e3 by rule");
}

TEST_F(SelectorTest, AForcedSolverThatIsWrongIsAnError) {
  own_.engines["a"].wrong = true;
  EXPECT_ERROR(Select({.solver = "own"}), "own:a failed its check: bad sum");
}

TEST_F(SelectorTest, AForcedAlgorithmThatIsWrongRunsWithAWarning) {
  forced_.engines["n"].wrong = true;
  problem_.wgrad = true;
  LogCapture log;
  for (const bool search : {true, false}) {
    EXPECT_EQ(Select({.search = search, .forced = {kNotForced, 1, kNotForced}})
                  ->choice.inner[1]
                  .solver,
              "forced");
  }
  EXPECT_EQ(log.Count("running the forced forced:n for wgrad"), 1);
  EXPECT_EQ(log.Count("failed its check"), 1);
}

TEST_F(SelectorTest, ARecordIsCheckedToo) {
  ASSERT_OK(Select(Search()));
  library_.engines["e2"].wrong = true;
  Restart();
  LogCapture log;
  EXPECT_EQ(Decide(), "library:e1 by rule");
  EXPECT_EQ(Decide(Search()), "own:a by search");
  EXPECT_EQ(log.Count("library:e2"), 1);
}

TEST_F(SelectorTest, WithNoRoomForTheCheckAPlanRunsUncheckedAndTheLogSaysSo) {
  lab_.preparing = OutOfMemory("no room");
  LogCapture log;
  EXPECT_FALSE(Select({})->checked);
  EXPECT_EQ(log.Count("running library:e1 unchecked for fprop"), 1);
  lab_.preparing = OkStatus();
  library_.engines["e1"].wrong = true;
  EXPECT_EQ(Decide(), "library:e2 by rule");
  lab_.preparing = OutOfMemory("no room");
  EXPECT_EQ(Decide(), "library:e2 by rule");
  EXPECT_TRUE(Select({})->checked);
}

TEST_F(SelectorTest, AGpuThatFailsInACheckIsAnErrorAndBlamesNoOtherPlan) {
  library_.engines["e1"].running = Unavailable("the GPU failed");
  EXPECT_ERROR(Select({}), "checking library:e1: the GPU failed");
  EXPECT_EQ(lab_.verified, 1);
}

TEST_F(SelectorTest, TheSwitchTurnsOffAllChecksButASearchs) {
  library_.engines["e1"].wrong = true;
  Restart(/*checks_plans=*/false);
  LogCapture log;
  EXPECT_EQ(Decide(), "library:e1 by rule");
  EXPECT_EQ(lab_.verified, 0);
  EXPECT_EQ(log.Count("unchecked"), 0);
  library_.engines["e2"].wrong = true;
  EXPECT_EQ(Decide(Search()), "own:a by search");
}

TEST_F(SelectorTest, AnEngineThatFailsToBuildGivesWayToTheNext) {
  library_.engines["e1"].building = InternalError("no such kernel");
  EXPECT_EQ(Decide(), "library:e2 by rule");
}

TEST_F(SelectorTest, AnEngineThatRefusesToRunIsNeitherChosenNorTimed) {
  library_.engines["e1"].running = Unsupported("not today");
  EXPECT_EQ(Decide(), "library:e2 by rule");
  LogCapture log;
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(log.Count("library:e1 time="), 0);
}

TEST_F(SelectorTest, AnUncheckedEngineThatRefusesToRunGivesWayToTheNext) {
  Restart(/*checks_plans=*/false);
  library_.engines["e1"].running = InternalError("a real fault is reported");
  EXPECT_EQ(EngineThatRuns(Select({})->plan), nullptr);
  library_.engines["e1"].running = Unsupported("its kernel cannot load");
  ASSERT_OK_AND_ASSIGN(const Selection first, Select({}));
  EXPECT_FALSE(first.is_outdated());
  EXPECT_EQ(EngineThatRuns(first.plan), &library_.engines["e2"]);
  EXPECT_TRUE(first.is_outdated());
  EXPECT_EQ(Decide(), "library:e2 by rule");
  library_.engines["e2"].running = own_.engines["a"].running =
      Unsupported("no");
  EXPECT_EQ(EngineThatRuns(Select({})->plan), &last_.engines[""]);
}

TEST_F(SelectorTest, TheRuleListsOnlyTheSolverThatHeadsTheQueue) {
  own_.launches = 2;
  EXPECT_EQ(Decide(), "library:e1 by rule");
  EXPECT_EQ(own_.listings, 0);
}

TEST_F(SelectorTest, ARewriteCostsItsOwnWorkAndItsInnerProblems) {
  struct ToNhwc : SingleCandidateSolver {
    ToNhwc()
        : SingleCandidateSolver("to_nhwc", Role::kRewrite, feature::kNone) {}
    Status CheckClass(const ConvRequest& /*request*/) const override {
      return OkStatus();
    }
    std::optional<Work> WorkOf(const ConvRequest& /*request*/,
                               const std::string& /*config*/) const override {
      return Work{.kernel = "copy", .launches = 2};
    }
    StatusOr<ConvPlan> Build(const ConvRequest& request,
                             const std::string& /*config*/,
                             InnerPlanner& inner) const override {
      ConvProblem problem = request.problem;
      problem.order = Order::kNhwc;
      return inner.PlanRepeated(problem, 0, runs);
    }
    int runs = 1;
  } rewrite;
  selector_ = std::make_unique<ConvSelector>(
      SolverList{&rewrite, &SplitPassesSolver(), &library_}, path_);
  problem_.wgrad = true;
  library_.launches = 1.9;
  EXPECT_EQ(Decide(), "split(library:e1 library:e1) by rule");
  library_.launches = 2.1;
  EXPECT_EQ(Decide(), "to_nhwc(split(library:e1 library:e1)) by rule");
  rewrite.runs = 2;
  EXPECT_EQ(Decide(), "split(library:e1 library:e1) by rule");
}

TEST_F(SelectorTest, ASearchReconsidersARecordOfOtherCode) {
  ASSERT_OK(Select(Search()));
  own_.engines["new"] = {.microseconds = 10};
  revision_ = "second";
  Restart();
  EXPECT_EQ(Decide(), "library:e2 by record");
  EXPECT_EQ(Decide(Search()), "own:new by search");
  Restart();
  EXPECT_EQ(Decide(Search()), "own:new by record");
}

TEST_F(SelectorTest, OneRecordServesAConstantFilterToo) {
  ASSERT_OK(Select(Search()));
  problem_.constant_filter = true;
  EXPECT_EQ(Decide(Search()), "library:e2 by record");
}

TEST_F(SelectorTest, ForcesEachPassApart) {
  const std::array filter_only = {kNotForced, 1, kNotForced};
  EXPECT_EQ(Decide({.forced = filter_only}), "library:e1 by rule");
  problem_ = *ParseProblem("dgrad+wgrad f32 nchw n4 c2 k2 i8 o8");
  EXPECT_EQ(Decide({.forced = filter_only}),
            "split(library:e1 forced:n) by rule");
  EXPECT_EQ(Decide({.search = true, .forced = filter_only}),
            "split(library:e2 forced:n) by search");
  EXPECT_ERROR(Select({.limit_is_stated = true, .forced = filter_only}),
               "ws_nbytes_limit");
}

TEST_F(SelectorTest, ForcesASolverByName) {
  problem_ = *ParseProblem("dgrad+wgrad f32 nchw n4 c2 k2 i8 o8");
  EXPECT_EQ(Decide({.solver = "own"}), "split(own:a own:a) by rule");
  own_.refusal = Unsupported("it is not depthwise");
  EXPECT_ERROR(Select({.solver = "own"}), "it is not depthwise");
  EXPECT_ERROR(Select({.search = true, .solver = "own"}),
               "it is not depthwise");
  EXPECT_ERROR(Select({.solver = "owl"}), "expected one of own, split");
}

TEST_F(SelectorTest, SearchesOnceAndRemembers) {
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(lab_.verified, 2) << "e1 never leads";
  EXPECT_EQ(Decide(Search()), "library:e2 by record");
  Restart();
  EXPECT_EQ(Decide(Search()), "library:e2 by record");
  EXPECT_EQ(Decide(), "library:e2 by record");
  EXPECT_EQ(lab_.verified, 3) << "the new process checks the record once";
}

TEST_F(SelectorTest, ThreadsShareOneSearch) {
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_OK(Select(Search())); });
  }
  threads.clear();
  EXPECT_EQ(lab_.verified, 2);
}

TEST_F(SelectorTest, ARecordServesOnlyItsOwnRequest) {
  ASSERT_OK(Select(Search()));
  EXPECT_EQ(Decide({.deterministic = true}), "library:e1 by rule");
  EXPECT_EQ(Decide({.tensor_cores = false}), "library:e1 by rule");
  const auto differs = [&](auto& field, auto value) {
    const auto before = std::exchange(field, value);
    EXPECT_EQ(Decide(), "library:e1 by rule");
    field = before;
  };
  differs(gpu_, "other");
  differs(cudnn_, 91400);
  differs(problem_.alignment, 4);
  differs(problem_.order, Order::kNhwc);
  differs(problem_.geometry.axes[2].pad, 1);
  EXPECT_EQ(Decide(), "library:e2 by record");
}

TEST_F(SelectorTest, AWinnerWithoutALimitServesAnyLimitThatItFits) {
  ASSERT_OK(Select({.search = true, .workspace_limit = kNoLimit}));
  LogCapture log;
  EXPECT_EQ(Decide(), "library:e2 by record");
  EXPECT_EQ(Decide({.workspace_limit = 99}), "own:a by rule");
  EXPECT_EQ(log.Count("stale"), 0);
}

TEST_F(SelectorTest, AWrongCandidateIsDroppedAndLogged) {
  library_.engines["e2"].wrong = true;
  LogCapture log;
  EXPECT_EQ(Decide(Search()), "own:a by search");
  EXPECT_EQ(log.Count("dropped library:e2"), 1);
  EXPECT_EQ(log.Count(" time="), 2);
}

TEST_F(SelectorTest, ASearchKeepsItsBudget) {
  for (int i = 100; i < 200; ++i) {
    library_.engines[StrCat("x", i)] = {.microseconds = 50 * std::pow(0.95, i)};
  }
  lab_.seconds_to_time = 0.005;
  ASSERT_OK(Select(Search()));
  EXPECT_LE(lab_.clock, 0.2);
  problem_ = *ParseProblem("fprop f32 nchw n999 c999 k999 i999 o999");
  lab_ = FakeLab();
  lab_.seconds_to_time = 0.05;
  ASSERT_OK(Select(Search()));
  EXPECT_GT(lab_.clock, 1);
  EXPECT_LE(lab_.clock, 2);
}

TEST_F(SelectorTest, AnEngineThatMetAThrottledCardIsTimedAgain) {
  library_.engines["e3"] = {.microseconds = 48, .slow_timings = 1};
  EXPECT_EQ(Decide(Search()), "library:e3 by search");
}

TEST_F(SelectorTest, AWrongEngineThatLeadsOnlyAtTheEndIsDroppedToo) {
  library_.engines["e3"] = {
      .microseconds = 48, .wrong = true, .slow_timings = 1};
  LogCapture log;
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(log.Count("dropped library:e3"), 1);
}

TEST_F(SelectorTest, ASolverThatStartsFarBehindIsGivenUp) {
  library_.engines["e1"].microseconds = 20'000;
  EXPECT_EQ(Decide(Search()), "own:a by search");
  EXPECT_EQ(lab_.timings.size(), 2U);
}

TEST_F(SelectorTest, ASolverThatStopsGainingIsGivenUp) {
  for (int i = 0; i < 100; ++i) library_.engines[StrCat("x", i)] = {};
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(lab_.timings.size(), 3U + 16);
}

TEST_F(SelectorTest, AnEngineThatIsSlowOnASliceNeverRunsWhole) {
  own_.engines["a"].microseconds = 400;
  library_.engines["e1"].microseconds = 1500;
  library_.engines["e2"].microseconds = 60e6;
  LogCapture log;
  EXPECT_EQ(Decide(Search()), "own:a by search");
  EXPECT_EQ(log.Count(" time="), 2);
}

TEST_F(SelectorTest, ASlowStartStillComparesCandidates) {
  library_.engines["e3"] = {.microseconds = 1};
  lab_.seconds_to_time = 10;
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(lab_.timings.size(), 3U);
}

TEST_F(SelectorTest, ASearchShortOfMemoryIsNotStored) {
  lab_.preparing = OutOfMemory("no room");
  EXPECT_EQ(Select(Search())->choice.config, "e1");
  lab_.preparing = OkStatus();
  lab_.memory = 0;
  EXPECT_EQ(Decide(Search()), "own:a by search");
  lab_.memory = kNoLimit;
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
}

TEST_F(SelectorTest, MemoryPressureDoesNotChangeADeterministicChoice) {
  library_.engines["e1"].building = OutOfMemory("no room");
  EXPECT_EQ(Decide(), "library:e2 by rule");
  EXPECT_ERROR(Select({.deterministic = true}), "no room");
}

TEST_F(SelectorTest, AStaleRecordCostsAWarning) {
  ASSERT_OK(Select(Search()));
  library_.engines.erase("e2");
  Restart();
  LogCapture log;
  EXPECT_EQ(Decide(), "library:e1 by rule");
  EXPECT_EQ(log.Count("stale tuning record library:e2"), 1);
  EXPECT_EQ(Decide(Search()), "own:a by search");
}

TEST_F(SelectorTest, NoDamageToTheFileGivesAnotherPlan) {
  ASSERT_OK(Select(Search()));
  const std::string whole = *ReadFile(path_);
  LogCapture log;
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 3;  // Turns e2 into e1, among much else.
    for (const std::string& damaged : {flipped, whole.substr(0, i)}) {
      ASSERT_OK(WriteFileAtomically(path_, damaged));
      Restart();
      const std::string decided = Decide();
      EXPECT_TRUE(decided == "library:e1 by rule" ||
                  decided == "library:e2 by record")
          << decided;
    }
  }
  EXPECT_GT(log.Count("corrupt"), 0);
}

TEST_F(SelectorTest, AFileOfSomethingElseIsSetAside) {
  ASSERT_OK(Select(Search()));
  ASSERT_OK(WriteFileAtomically(path_, "my notes"));
  Restart();
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(*ReadFile(path_ + ".corrupt"), "my notes");
  Restart();
  EXPECT_EQ(Decide(), "library:e2 by record");
}

TEST_F(SelectorTest, ALaterOrReadOnlyFileIsLeftAlone) {
  ASSERT_OK(Select(Search()));
  const std::string first = *ReadFile(path_);
  LogCapture log;
  ASSERT_EQ(chmod(path_.c_str(), 0444), 0);
  gpu_ = "other";
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(*ReadFile(path_), first);
  EXPECT_EQ(log.Count("read-only"), 1);

  ASSERT_EQ(chmod(path_.c_str(), 0644), 0);
  const std::string later = first + "\x10\x02";  // format_version: 2
  ASSERT_OK(WriteFileAtomically(path_, later));
  Restart();
  EXPECT_EQ(Decide(Search()), "library:e2 by search");
  EXPECT_EQ(*ReadFile(path_), later);
  EXPECT_GT(log.Count("from a later Portafilter"), 0);
}

// Each writer has its own lock on the file, as a process would.
TEST_F(SelectorTest, WritersLoseNoneOfEachOthersRecords) {
  constexpr int kWriters = 4;
  constexpr int kEach = 10;
  const ConvChoice choice = {"outer", "c", {{"inner", "d"}}};
  std::vector<std::jthread> writers(kWriters);
  for (int w = 0; w < kWriters; ++w) {
    writers[w] = std::jthread([&, w] {
      TuningFile file(path_);
      for (int i = 0; i < kEach; ++i)
        file.Store(StrCat(w * kEach + i), {choice});
    });
  }
  writers.clear();
  TuningFile file(path_);
  for (int key = 0; key < kWriters * kEach; ++key) {
    EXPECT_EQ(file.Find(StrCat(key)).value_or(Winner()).choice, choice) << key;
  }
}

TEST_F(SelectorTest, AFullFileDropsItsOldestRecordsAndStopsGrowing) {
  TuningFile file(path_, /*max_records=*/5);
  for (int key = 10; key < 15; ++key) file.Store(StrCat(key), {{"solver"}});
  const auto full = std::filesystem::file_size(path_);
  for (int key = 15; key < 30; ++key) file.Store(StrCat(key), {{"solver"}});
  EXPECT_EQ(std::filesystem::file_size(path_), full);
  for (int key = 10; key < 30; ++key) {
    EXPECT_EQ(file.Find(StrCat(key)).has_value(), key >= 25) << key;
  }
}

TEST(PlanCacheTest, DropsTheLeastRecentlyUsed) {
  PlanCache cache(2);
  const auto plan = std::make_shared<const Selection>();
  cache.Insert({.device = 0}, plan);
  cache.Insert({.device = 1}, plan);
  EXPECT_EQ(cache.Find({.device = 0}), plan);
  cache.Insert({.device = 2}, plan);
  EXPECT_EQ(cache.Find({.device = 1}), nullptr);
  EXPECT_EQ(cache.Find({.device = 0}), plan);
  EXPECT_EQ(cache.Find({.policy = {.deterministic = true}}), nullptr);
}

}  // namespace
}  // namespace portafilter
