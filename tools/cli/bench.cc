// portafilter bench
#include <iomanip>
#include <iostream>

#include "operators/conv/floor.h"
#include "tools/bench/gpu_tasks.h"
#include "tools/cli/commands.h"
#include "tools/cli/conv_tasks_from_flags.h"

namespace portafilter {
namespace {

std::string CsvField(const std::string& text) {
  if (text.find_first_of(",\"") == std::string::npos) return text;
  return StrCat(std::quoted(text, '"', '"'));
}

Status Bench(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(const GpuWork work,
                      GpuWorkFromFlags(registry, "--layers"));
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
    std::cout << CsvField(task.name) << "," << task.pass << ",portafilter,"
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
          .flags = {"layers", "only", "device", "op_args"},
          .run = Bench};
}

}  // namespace portafilter
