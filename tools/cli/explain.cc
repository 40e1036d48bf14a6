// portafilter explain
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <utility>

#include "operators/conv/floor.h"
#include "tools/bench/gpu_tasks.h"
#include "tools/cli/commands.h"
#include "tools/cli/conv_tasks_from_flags.h"
#include "tools/cli/flags.h"

namespace portafilter {
namespace {

// The verdicts on one problem: the task's own, or one inside a rewrite.
struct Section {
  std::string key;
  ConvProblem problem;
  std::vector<Verdict> timed;
  // Those that were passed over for one reason share a line.
  std::vector<std::pair<std::string, std::vector<ConvChoice>>> refused;
};

void Note(const ConvRequest& request, const Verdict& verdict,
          std::vector<Section>& sections) {
  const std::string key = KeyOf(request);
  auto section = std::find_if(sections.begin(), sections.end(),
                              [&](const Section& s) { return s.key == key; });
  if (section == sections.end()) {
    section = sections.insert(section, {key, request.problem});
  }
  if (verdict.passed_over.ok()) {
    section->timed.push_back(verdict);
    return;
  }
  const std::string reason(verdict.passed_over.message());
  auto line =
      std::find_if(section->refused.begin(), section->refused.end(),
                   [&](const auto& old) { return old.first == reason; });
  if (line == section->refused.end()) {
    line = section->refused.insert(line, {reason, {}});
  }
  line->second.push_back(verdict.choice);
}

void Print(Section section) {
  const double floor = FloorMicroseconds(section.problem);
  std::cout << std::fixed << std::setprecision(1) << "  " << section.problem
            << " (floor " << floor << " us)\n";
  std::stable_sort(section.timed.begin(), section.timed.end(),
                   [](const Verdict& a, const Verdict& b) {
                     return a.microseconds < b.microseconds;
                   });
  for (const Verdict& verdict : section.timed) {
    std::cout << std::setw(12) << verdict.microseconds << " us" << std::setw(8)
              << verdict.microseconds / floor << "x floor" << std::setw(12)
              << FormatBytes(verdict.workspace_bytes) << "  " << verdict.choice
              << "\n";
  }
  for (const auto& [reason, choices] : section.refused) {
    std::cout << "    passed over " << StrJoin(choices, ", ") << ": " << reason
              << "\n";
  }
}

Status Explain(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(
      const GpuWork work,
      GpuWorkFromFlags(registry, "one of --net, --layers and --problem"));
  for (const ConvTask& task : work.tasks) {
    std::cout << task.name << " " << task.pass << "\n";
    std::vector<Section> sections;
    const StatusOr<Explanation> explanation =
        ExplainTask(work.device, task,
                    [&](const ConvRequest& request, const Verdict& verdict) {
                      Note(request, verdict, sections);
                    });
    for (Section& section : sections) Print(std::move(section));
    PF_RETURN_IF_ERROR(explanation.status().WithContext(task.name));
    std::cout << "  fastest: " << explanation->fastest
              << "\n  by rule: " << explanation->by_rule << "\n\n"
              << std::flush;
  }
  return OkStatus();
}

}  // namespace

Command ExplainCommand() {
  return {.name = "explain",
          .usage = "--net FILE | --layers CSV | --problem TEXT [FLAGS]",
          .summary = "Shows each candidate's time, or why it was passed over.",
          .flags = NetFlagsAnd(
              {"optimize", "precision", "layers", "problem", "only", "device"}),
          .run = Explain};
}

}  // namespace portafilter
