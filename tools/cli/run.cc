// portafilter run
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <map>

#include "core/io/safetensors.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/loaded_net.h"

DEFINE_string(output, "", "A safetensors file to write the outputs to.");
DEFINE_string(fetch, "", "BLOB,... to output besides the net's own outputs.");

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

bool OutputIs(const std::string& path) {
  struct stat output {};
  struct stat other {};
  return stat(FLAGS_output.c_str(), &output) == 0 &&
         stat(path.c_str(), &other) == 0 && output.st_dev == other.st_dev &&
         output.st_ino == other.st_ino && !S_ISCHR(output.st_mode);
}

Status Run(const Registry& registry, Words /*words*/) {
  if (OutputIs(FLAGS_net) || OutputIs(FLAGS_init_net)) {
    return InvalidArgument("--output would overwrite the net ", FLAGS_output);
  }
  PF_ASSIGN_OR_RETURN(LoadedNet loaded, LoadNetFromFlags(registry));
  PF_RETURN_IF_ERROR(RunLoadedNet(registry, loaded));

  std::vector<std::string> names = OutputsOf(loaded.def);
  for (const std::string& blob : StrSplit(FLAGS_fetch, ',')) {
    PF_RETURN_IF_ERROR(
        loaded.workspace.Get(blob).status().WithContext("--fetch"));
    names.push_back(blob);
  }
  std::map<std::string, const Tensor*> outputs;
  std::string summary;
  for (const std::string& name : names) {
    Tensor& blob = loaded.workspace.GetOrCreate(name);
    if (!outputs.emplace(name, &blob).second) continue;
    if (!blob.device().is_cpu()) {
      PF_ASSIGN_OR_RETURN(blob, blob.CopyTo(Device::Cpu()));
    }
    summary += StrCat(name, ": ", Summarize(blob), "\n");
  }
  // The summary must not end up inside a piped file.
  std::ostream& out = OutputIs("/dev/stdout") ? std::cerr : std::cout;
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
          .flags = {"net", "init_net", "input", "output", "fetch", "device",
                    "op_args"},
          .run = Run};
}

}  // namespace portafilter
