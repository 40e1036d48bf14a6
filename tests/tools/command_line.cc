#include "tests/tools/command_line.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>

#include "core/strings.h"

namespace portafilter {

std::string CommandLineTest::DataPath(const std::string& path) {
  return std::filesystem::absolute(path);
}

CommandLineTest::Result CommandLineTest::Shell(
    const std::string& command) const {
  const Scratch streams;
  const std::string script = StrCat(
      "export CUDA_VISIBLE_DEVICES=-1 PF='", DataPath("tools/portafilter"),
      "'; cd '", files_.Path(""), "' && (", command, ") >'",
      streams.Path("out"), "' 2>'", streams.Path("err"), "'");
  // NOLINTNEXTLINE(bugprone-command-processor): the tests use pipes and limits.
  const int status = std::system(script.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.Read("out"),
          streams.Read("err")};
}

CommandLineTest::Result CommandLineTest::Portafilter(
    const std::string& arguments) const {
  return Shell("\"$PF\" " + arguments);
}

testing::AssertionResult CommandLineTest::Refuses(
    const std::string& arguments, const std::string& words) const {
  const std::string before = files_.Names();
  const Result result = Portafilter(arguments);
  if (result.status == 1 && files_.Names() == before) {
    return Holds(result.err, words);
  }
  return testing::AssertionFailure() << "exit status " << result.status
                                     << ", files: " << files_.Names() << "\n"
                                     << result.err;
}

testing::AssertionResult Holds(const std::string& text,
                               const std::string& words) {
  if (text.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected \"" << words << "\" in:\n"
                                     << text;
}

}  // namespace portafilter
