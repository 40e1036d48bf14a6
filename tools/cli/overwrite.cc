#include "tools/cli/overwrite.h"

#include <filesystem>
#include <system_error>

#include "core/io/file.h"
#include "operators/conv/selection/tuning_file.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace portafilter {
namespace {

// `list` is the value of `source`, which is --input or --weights.
Status CheckSparesTensors(const char* source, const std::string& list,
                          const char* flag, const std::string& path,
                          const std::set<std::string>& written) {
  for (const std::string& text : StrSplit(list, ',')) {
    const FileItem item = ParseFileItem(text);
    if (!IsSameFile(item.path, path)) continue;
    const std::string refusal = StrCat(flag, " would overwrite ", item.path,
                                       ", which ", source, " reads");
    // Standard output may be appended to, and then it replaces nothing.
    if (written.empty() || IsSameFile(path, kStandardOutput)) {
      return InvalidArgument(refusal);
    }
    PF_ASSIGN_OR_RETURN(const NamedTensors held, ReadFileItem(source, item));
    for (const NamedTensor& tensor : held) {
      if (written.contains(tensor.name)) continue;
      return InvalidArgument(refusal, ", and lose its tensor '", tensor.name,
                             "'");
    }
  }
  return OkStatus();
}

}  // namespace

Status CheckSparesTheInputs(const char* flag, const std::string& path,
                            const std::set<std::string>& written) {
  // Anything else is new, or keeps no contents.
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return OkStatus();
  for (const std::string& net : {FLAGS_net, FLAGS_init_net}) {
    if (!IsSameFile(net, path)) continue;
    return InvalidArgument(flag, " would overwrite the net ", net);
  }
  for (const std::string& shapes : StrSplit(FLAGS_random_inputs, ',')) {
    if (!IsSameFile(shapes, path)) continue;
    return InvalidArgument(flag, " would overwrite ", shapes,
                           ", which --random_inputs reads");
  }
  if (IsSameFile(DefaultTuningFilePath(), path)) {
    return InvalidArgument(flag, " would overwrite the tuning file ", path);
  }
  PF_RETURN_IF_ERROR(
      CheckSparesTensors("--weights", FLAGS_weights, flag, path, written));
  return CheckSparesTensors("--input", FLAGS_input, flag, path, written);
}

Status CheckNetOutputSparesTheInputs() {
  return FLAGS_output.empty()
             ? CheckSparesTheInputs("standard output", kStandardOutput)
             : CheckSparesTheInputs("--output", FLAGS_output);
}

}  // namespace portafilter
