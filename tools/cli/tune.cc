// portafilter tune
#include <unistd.h>

#include <iostream>

#include "tools/bench/gpu_tasks.h"
#include "tools/cli/commands.h"
#include "tools/cli/conv_tasks_from_flags.h"
#include "tools/cli/flags.h"

namespace portafilter {
namespace {

// Redraws one line of a terminal. Elsewhere the results show the progress.
void DrawProgress(size_t done, size_t total, const std::string& label) {
  constexpr size_t kWidth = 30;
  if (isatty(STDERR_FILENO) == 0) return;
  std::cerr << "\r\033[K";
  if (done == total) return;
  const size_t filled = kWidth * done / total;
  std::cerr << "[" << std::string(filled, '#')
            << std::string(kWidth - filled, '.') << "] " << done << "/" << total
            << " " << label.substr(0, kWidth) << std::flush;
}

Status Tune(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(
      GpuWork work,
      GpuWorkFromFlags(registry, "one of --net, --layers and --problem"));
  const std::string path = DefaultTuningFilePath();
  if (path.empty()) {
    return InvalidArgument(
        "there is no tuning file to fill: set PORTAFILTER_TUNING_FILE to a "
        "path");
  }
  const size_t total = work.tasks.size();
  size_t searched = 0;
  for (size_t i = 0; i < total; ++i) {
    ConvTask& task = work.tasks[i];
    task.policy.search = true;
    DrawProgress(i, total, task.name);
    const StatusOr<Selection> selection = SelectForTask(work.device, task);
    DrawProgress(total, total, "");
    PF_RETURN_IF_ERROR(selection.status().WithContext(task.name));
    searched += selection->source == "search" ? 1 : 0;
    std::cout << "[" << i + 1 << "/" << total << "] " << task.name << " "
              << task.pass << ": " << selection->choice << " (by "
              << selection->source << ")\n"
              << std::flush;
  }
  std::cout << "Searched " << searched << " of " << total
            << " problems. Tuning file: " << path << "\n";
  return OkStatus();
}

}  // namespace

Command TuneCommand() {
  return {
      .name = "tune",
      .usage = "--net FILE | --layers CSV | --problem TEXT [FLAGS]",
      .summary = "Finds the fastest plans, and keeps them in the tuning file.",
      .flags = NetFlagsAnd(
          {"optimize", "precision", "layers", "problem", "only", "device"}),
      .run = Tune};
}

}  // namespace portafilter
