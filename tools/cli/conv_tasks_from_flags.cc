#include "tools/cli/conv_tasks_from_flags.h"

#include <map>
#include <set>

#include "core/io/file.h"
#include "core/io/text_encoding.h"
#include "tools/cli/flags.h"
#include "tools/cli/optimized_net.h"

DEFINE_string(layers, "", "A CSV file of layers.");
DEFINE_string(only, "", "Keeps the layers whose name or family holds this.");
DEFINE_string(problem, "", "One problem, as --v=1 prints it.");

namespace portafilter {
namespace {

StatusOr<std::vector<ConvTask>> FromLayers(const Registry& registry) {
  PF_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(FLAGS_layers));
  const StatusOr<std::string> text = DecodeText(bytes);
  auto tasks = text.ok()
                   ? TasksOfLayers(registry, *text, FLAGS_only, FLAGS_op_args)
                   : text.status();
  PF_RETURN_IF_ERROR(tasks.status().WithContext(FLAGS_layers));
  return tasks;
}

StatusOr<std::vector<ConvTask>> FromNet(const Registry& registry) {
  PF_ASSIGN_OR_RETURN(LoadedNet loaded, LoadNetFromFlags(registry));
  // These must be the problems that `run` poses.
  PF_RETURN_IF_ERROR(OptimizeFromFlags(registry, loaded, /*only_to_run=*/true));
  std::map<std::string, TensorSpec> blobs;
  const std::set<std::string> sizes = InputsOf(registry, loaded.def).sizes;
  for (const std::string& name : loaded.workspace.Names()) {
    PF_ASSIGN_OR_RETURN(blobs[name], SpecOf(loaded.workspace.GetOrCreate(name),
                                            sizes.contains(name)));
  }
  PF_ASSIGN_OR_RETURN(std::vector<ConvTask> tasks,
                      TasksOfNet(registry, loaded.def, blobs));
  std::erase_if(tasks, [](const ConvTask& task) {
    return task.name.find(FLAGS_only) == std::string::npos;
  });
  if (tasks.empty()) {
    return InvalidArgument("no convolution's name holds '", FLAGS_only, "'");
  }
  return tasks;
}

}  // namespace

StatusOr<GpuWork> GpuWorkFromFlags(const Registry& registry,
                                   const std::string& sources) {
  int given = 0;
  for (const auto* flag : {&FLAGS_layers, &FLAGS_net, &FLAGS_problem}) {
    given += flag->empty() ? 0 : 1;
  }
  if (given != 1) return InvalidArgument("expected ", sources);

  GpuWork work;
  if (!FLAGS_layers.empty()) {
    PF_ASSIGN_OR_RETURN(work.tasks, FromLayers(registry));
  } else if (!FLAGS_problem.empty()) {
    PF_ASSIGN_OR_RETURN(work.tasks.emplace_back(),
                        TaskOfProblem(registry, FLAGS_problem, FLAGS_op_args));
  }
  if (ToLower(FLAGS_device) == "auto") {
    PF_RETURN_IF_ERROR(
        CheckUsable(Device::Cuda()).WithContext("this command needs a GPU"));
  }
  PF_ASSIGN_OR_RETURN(work.device, DeviceFromFlag());
  if (work.device.is_cpu()) {
    return InvalidArgument("this command needs a GPU, not --device cpu");
  }
  if (!FLAGS_net.empty()) {
    PF_ASSIGN_OR_RETURN(work.tasks, FromNet(registry));
  }
  return work;
}

}  // namespace portafilter
