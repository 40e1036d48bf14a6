// The portafilter command line.
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <system_error>
#include <vector>

#include "glog/logging.h"
#include "operators/builtin.h"
#include "tools/cli/commands.h"
#include "tools/cli/dispatch.h"

namespace portafilter {
namespace {

std::vector<Command> AllCommands() {
  return {
      RunCommand(),       ProfileCommand(), OptimizeCommand(), GradCommand(),
      GradcheckCommand(), BenchCommand(),   TuneCommand(),     ExplainCommand(),
      OpsCommand(),       InfoCommand(),
  };
}

// `bazel run` starts a program among its runfiles, not where the user is.
Status ReturnToUsersDirectory() {
  const char* directory = std::getenv("BUILD_WORKING_DIRECTORY");
  std::error_code error;
  if (directory == nullptr ||
      std::filesystem::current_path(error).parent_path().extension() !=
          ".runfiles") {
    return OkStatus();
  }
  std::filesystem::current_path(directory, error);
  return error ? IoError("cannot enter '", directory, "': ", error.message())
               : OkStatus();
}

Status Main(const std::vector<std::string>& arguments) {
  PF_RETURN_IF_ERROR(ReturnToUsersDirectory());
  Registry registry;
  PF_RETURN_IF_ERROR(RegisterBuiltinOperators(registry));
  PF_RETURN_IF_ERROR(Dispatch(AllCommands(), registry, arguments));
  return std::cout.flush() ? OkStatus()
                           : IoError("cannot write to standard output");
}

}  // namespace
}  // namespace portafilter

int main(int argc, char** argv) {
  // Passing a limit on file sizes is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  FLAGS_logtostderr = true;
  google::InitGoogleLogging("portafilter");
  const portafilter::Status status = portafilter::CatchExceptions([&] {
    return portafilter::Main({argv + 1, argv + argc});
  });
  if (status.ok()) return EXIT_SUCCESS;
  portafilter::Notice(status.message());
  return EXIT_FAILURE;
}
