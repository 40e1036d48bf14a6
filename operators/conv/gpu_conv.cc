#include "operators/conv/gpu_conv.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "core/cuda/capture.h"
#include "core/cuda/cublas_lt_library.h"
#include "core/cuda/cudnn_state.h"
#include "core/log.h"
#include "core/thread_owned.h"
#include "glog/logging.h"
#include "operators/conv/plan_cache.h"
#include "operators/conv/solvers/solver_list.h"
#include "operators/conv/verify/gpu_lab.h"

namespace portafilter {
namespace {

// A cuDNN plan takes up to about 200 KiB of host memory.
constexpr size_t kPlansPerThread = 1024;

// Unlike std::thread::id, never given to a later thread.
uint64_t ThisThread() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t id = ++threads;
  return id;
}

// Plans of an earlier epoch are dropped.
std::atomic<uint64_t> plan_epoch = 0;

thread_local bool this_thread_has_plans = false;

PlanCache& PlansOfThisThread(uint64_t epoch) {
  this_thread_has_plans = true;
  thread_local ThreadOwned<PlanCache> cache(kPlansPerThread);
  thread_local uint64_t cache_epoch = epoch;
  if (std::exchange(cache_epoch, epoch) != epoch) {
    const AllowUncapturedCalls allow;
    *cache = PlanCache(kPlansPerThread);
  }
  return *cache;
}

bool ChecksPlans() {
  const char* value = std::getenv("PORTAFILTER_CHECK_PLANS");
  const std::string word = ToLower(value == nullptr ? "" : value);
  if (word == "off" || word == "0") return false;
  if (!word.empty() && word != "on" && word != "1") {
    WarnOnce(StrCat("PORTAFILTER_CHECK_PLANS is '", value,
                    "'; expected on or off. Plans are checked"));
  }
  return true;
}

// A capture allows no waiting, so it allows no check.
class NoLabInCapture final : public ConvLab {
 public:
  StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& /*request*/) override {
    return Unavailable(
        "the stream is being captured. Run it once before the capture");
  }
  double Seconds() override { return 0; }
};

std::string CodeRevision() {
  return StrCat("solvers ", SolversRevision(), " | cuBLASLt ",
                LoadCublasLt().ok() ? CublasLt().cublasLtGetVersion() : 0);
}

// None is ever destroyed, since its plans may live on in CUDA graphs.
ConvSelector* SelectorWith(const std::string& tuning_file) {
  static auto* const mutex = new std::mutex;
  static auto* const selectors = new std::map<std::string, ConvSelector>;
  const std::lock_guard lock(*mutex);
  return &selectors
              ->try_emplace(tuning_file, GpuSolvers(), tuning_file,
                            ChecksPlans(), CodeRevision)
              .first->second;
}

std::atomic<ConvSelector*>& CurrentSelector() {
  static std::atomic selector = SelectorWith(DefaultTuningFilePath());
  return selector;
}

void Log(const ConvProblem& problem, const Selection& selection, bool hit) {
  VLOG(1) << problem << " | solver=" << selection.choice
          << " workspace=" << selection.plan.workspace_bytes
          << " source=" << selection.source
          << (selection.checked ? "" : " unchecked")
          << " cache=" << (hit ? "hit" : "miss");
}

}  // namespace

ConvSelector& GpuSelector() { return *CurrentSelector(); }

void SetGpuTuningFile(const std::string& path) {
  ConvSelector* selector = SelectorWith(path);
  if (CurrentSelector().exchange(selector) != selector) DropGpuPlans();
}

void DropGpuPlans() {
  const uint64_t epoch = ++plan_epoch;
  // Any CUDA call starts the driver, which a process that forks must not.
  if (this_thread_has_plans) PlansOfThisThread(epoch);
}

StatusOr<ConvRequest> GpuConv::RequestFor(const Context& context,
                                          const ConvProblem& problem) const {
  PF_ASSIGN_OR_RETURN(CuDNNState * state,
                      CuDNNState::Get(context.device.index, cudnn_state_));
  PF_ASSIGN_OR_RETURN(cudnnContext * handle, state->HandleFor(context.stream));
  return ConvRequest{problem, policy_, QueryCuda()->gpus[context.device.index],
                     QueryCudnn()->version, handle};
}

// Where the workspace cannot be had, a leaner plan may still run.
StatusOr<Selection> GpuConv::SelectWithinMemory(const Context& context,
                                                ConvRequest request,
                                                bool capturing) const {
  PF_ASSIGN_OR_RETURN(CuDNNState * state,
                      CuDNNState::Get(context.device.index, cudnn_state_));
  GpuLab gpu_lab(context);
  NoLabInCapture no_lab;
  ConvLab& lab = capturing ? static_cast<ConvLab&>(no_lab) : gpu_lab;
  while (true) {
    PF_ASSIGN_OR_RETURN(Selection selection,
                        GpuSelector().Select(request, lab));
    const size_t bytes = selection.plan.workspace_bytes;
    const Status reserved = capturing ? OkStatus() : state->Reserve(bytes);
    if (reserved.ok()) return selection;
    if (reserved.code() != StatusCode::kOutOfMemory || policy_.deterministic ||
        request.policy.For(request.problem).forces_algorithm()) {
      return reserved.WithContext("the workspace of ", selection.choice);
    }
    VLOG(1) << request.problem << " | " << reserved << "; taking a leaner plan";
    request.policy.search = false;
    request.policy.workspace_limit = bytes / 2;
  }
}

StatusOr<std::shared_ptr<const Selection>> GpuConv::Find(
    const Context& context, const ConvProblem& problem, bool capturing) {
  const uint64_t epoch = plan_epoch;
  PlanCache& cache = PlansOfThisThread(epoch);
  PlanKey key = {problem, policy_, context.device.index, cudnn_state_};
  const auto look_up = [&] {
    auto found = cache.Find(key);
    return found == nullptr || found->is_outdated() ? nullptr : found;
  };
  std::shared_ptr<const Selection> selection = look_up();
  // A capture puts off the search and the check. What it gets instead has a key
  // of its own, so that the next call that is not captured makes them up.
  if (selection == nullptr && capturing) {
    key.policy.search = false;
    selection = look_up();
    key.in_capture = true;
    if (selection == nullptr) selection = look_up();
  }
  const bool hit = selection != nullptr;
  if (!hit) {
    const AllowUncapturedCalls allow;
    PF_ASSIGN_OR_RETURN(ConvRequest request, RequestFor(context, problem));
    request.policy = key.policy;
    PF_ASSIGN_OR_RETURN(Selection selected,
                        SelectWithinMemory(context, request, capturing));
    selection = std::make_shared<const Selection>(std::move(selected));
    cache.Insert(key, selection);
  }
  Log(problem, *selection, hit);
  if (!key.in_capture) {
    last_ = {ThisThread(), epoch, context.device.index, problem, selection};
  }
  return selection;
}

StatusOr<std::shared_ptr<const Selection>> GpuConv::Prepare(
    const Context& context, const ConvProblem& problem) {
  PF_ASSIGN_OR_RETURN(const Capture capture, CaptureOf(context.stream));
  return Find(context, problem, capture.active());
}

Status GpuConv::Queue(const Context& context, const ConvProblem& problem,
                      const ConvBuffers& buffers) {
  PF_ASSIGN_OR_RETURN(CuDNNState * state,
                      CuDNNState::Get(context.device.index, cudnn_state_));
  PF_ASSIGN_OR_RETURN(const Capture capture, CaptureOf(context.stream));
  std::shared_ptr<const Selection> selection;
  if (last_.thread == ThisThread() && last_.epoch == plan_epoch &&
      last_.device == context.device.index && last_.problem == problem) {
    selection = last_.selection.lock();
  }
  if (selection != nullptr && !selection->is_outdated()) {
    Log(problem, *selection, /*hit=*/true);
  } else {
    PF_ASSIGN_OR_RETURN(selection, Find(context, problem, capture.active()));
  }

  if (capture.active()) {
    // The graph may hold code that dies with the plan.
    PF_RETURN_IF_ERROR(PinToGraph(capture, selection));
  } else {
    ReleaseUnpinned();
  }
  PF_ASSIGN_OR_RETURN(
      const std::byte* packed,
      packed_.For(context, capture, problem, *selection, buffers));
  const ConvPlan& plan = selection->plan;
  const Status status = state->WithWorkspace(
      plan.workspace_bytes, context.stream, capture, [&](std::byte* workspace) {
        return plan.run(buffers, {context.stream, state->handle(), workspace,
                                  packed, capture.active()});
      });
  return status.WithContext("solver ", selection->choice);
}

Status GpuConv::Run(const Context& context, const ConvProblem& problem,
                    const ConvBuffers& buffers) {
  const Status status = Queue(context, problem, buffers);
  if (status.ok()) return status;
  return {status.code(),
          StrCat(status, "\n  problem: ", problem,
                 "\n  policy: ", ToString(policy_.For(problem)))};
}

}  // namespace portafilter
