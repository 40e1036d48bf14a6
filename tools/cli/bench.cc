// portafilter bench
#include <iomanip>
#include <iostream>

#include "gflags/gflags.h"
#include "operators/conv/floor.h"
#include "tools/bench/csv.h"
#include "tools/bench/gpu_tasks.h"
#include "tools/cli/commands.h"
#include "tools/cli/conv_tasks_from_flags.h"

DEFINE_bool(host_time, false, "Times the host's share of a call instead.");

namespace portafilter {
namespace {

Status BenchHost(const Registry& registry, const GpuWork& work) {
  std::cout << "name,pass,first_call_us,cached_call_us,bare_launch_us\n";
  for (const ConvTask& task : work.tasks) {
    const auto times = MeasureHostTimes(registry, work.device, task);
    PF_RETURN_IF_ERROR(times.status().WithContext(task.name, " ", task.pass));
    std::cout << CsvText(task.name) << "," << task.pass << "," << std::fixed
              << std::setprecision(2) << times->first_call << ","
              << times->cached_call << "," << times->bare_launch << "\n";
  }
  return OkStatus();
}

Status Bench(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(const GpuWork work,
                      GpuWorkFromFlags(registry, "--layers"));
  if (FLAGS_host_time) return BenchHost(registry, work);
  std::cout << "name,pass,peer,us,floor_us,solver,workspace,error\n"
            << std::flush;
  int failures = 0;
  for (const ConvTask& task : work.tasks) {
    const StatusOr<Measurement> result = MeasureTask(work.device, task);
    if (!result.ok()) {
      Notice(StrCat(task.name, " ", task.pass, " (", task.problem,
                    "): ", result.status()));
      ++failures;
      continue;
    }
    std::cout << CsvText(task.name) << "," << task.pass << ",portafilter,"
              << std::fixed << std::setprecision(1) << result->microseconds
              << "," << FloorMicroseconds(task.problem) << "," << result->choice
              << "," << result->workspace_bytes << "," << std::scientific
              << result->error << "\n"
              << std::flush;
  }
  if (failures == 0) return OkStatus();
  return InternalError(failures, " of ", work.tasks.size(), " rows failed");
}

}  // namespace

Command BenchCommand() {
  return {.name = "bench",
          .usage = "--layers CSV [FLAGS]",
          .summary = "Times layers on the GPU, and checks their results.",
          .flags = {"layers", "only", "device", "op_args", "host_time"},
          .run = Bench};
}

}  // namespace portafilter
