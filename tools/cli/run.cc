// portafilter run
#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <map>

#include "core/io/safetensors.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/loaded_net.h"
#include "tools/cli/optimized_net.h"
#include "tools/cli/overwrite.h"

namespace portafilter {
namespace {

// Few elements are shown, and many are summed up.
template <typename T>
std::string DescribeElements(std::span<const T> elements) {
  constexpr size_t kMaxShown = 8;
  if (elements.empty()) return "no elements";
  if (elements.size() <= kMaxShown) {
    return StrJoin(std::vector<double>(elements.begin(), elements.end()), " ");
  }
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  size_t most_at = 0;
  size_t nans = 0;
  for (size_t i = 0; i < elements.size(); ++i) {
    const auto value = static_cast<double>(elements[i]);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    least = std::min(least, value);
    if (value > most) {
      most = value;
      most_at = i;
    }
    sum += value;
  }
  if (nans == elements.size()) return "all NaN";
  return StrCat("min ", least, ", mean ",
                sum / static_cast<double>(elements.size() - nans), ", max ",
                most, " at ", most_at,
                nans > 0 ? StrCat(", ", nans, " NaN") : "");
}

std::string Summarize(const Tensor& host) {
  return StrCat(TensorSpec{host.type(), host.shape()}, "  ",
                DispatchType(host.type(), [&]<typename T>(T) {
                  return DescribeElements(
                      std::span<const T>(host.data<T>(), host.size()));
                }));
}

// Copies of the outputs on the CPU go into `outputs`.
template <typename Blobs>
Status Collect(const NetDef& net, const Blobs& blobs, Workspace& outputs) {
  for (const std::string& name : net.external_output()) {
    PF_ASSIGN_OR_RETURN(const Tensor* blob, blobs.Get(name));
    PF_ASSIGN_OR_RETURN(outputs.GetOrCreate(name), blob->CopyTo(Device::Cpu()));
  }
  return OkStatus();
}

Status Compute(const Registry& registry, LoadedNet& loaded,
               Workspace& outputs) {
  if (!FLAGS_optimize && FLAGS_precision.empty()) {
    PF_RETURN_IF_ERROR(RunLoadedNet(registry, loaded));
    return Collect(loaded.def, loaded.workspace, outputs);
  }
  PF_ASSIGN_OR_RETURN(Predictor predictor,
                      PredictorFromFlags(registry, loaded));
  PF_RETURN_IF_ERROR(Explained(loaded, predictor.Run()));
  PF_RETURN_IF_ERROR(Explained(loaded, Synchronize({loaded.device})));
  return Collect(loaded.def, predictor, outputs);
}

Status Run(const Registry& registry, Words /*words*/) {
  PF_ASSIGN_OR_RETURN(LoadedNet loaded, LoadNetFromFlags(registry));
  const auto& written = loaded.def.external_output();
  PF_RETURN_IF_ERROR(CheckSparesTheInputs("--output", FLAGS_output,
                                          {written.begin(), written.end()}));
  Workspace results;
  PF_RETURN_IF_ERROR(Compute(registry, loaded, results));

  std::map<std::string, const Tensor*> outputs;
  std::string summary;
  for (const std::string& name : loaded.def.external_output()) {
    const Tensor& blob = results.GetOrCreate(name);
    if (!outputs.emplace(name, &blob).second) continue;
    summary += StrCat(name, ": ", Summarize(blob), "\n");
  }
  // The summary must not end up inside a piped file.
  std::ostream& out =
      IsSameFile(FLAGS_output, kStandardOutput) ? std::cerr : std::cout;
  if (!FLAGS_output.empty()) {
    PF_RETURN_IF_ERROR(WriteSafetensors(FLAGS_output, outputs));
  }
  out << summary;
  return OkStatus();
}

}  // namespace

Command RunCommand() {
  return {.name = "run",
          .usage = "--net FILE [FLAGS]",
          .summary = "Runs a net once, and prints a summary of each output.",
          .flags = NetFlagsAnd(
              {"output", "fetch", "device", "optimize", "precision"}),
          .run = Run};
}

}  // namespace portafilter
