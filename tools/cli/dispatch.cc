#include "tools/cli/dispatch.h"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <set>

#include "gflags/gflags.h"
#include "glog/logging.h"
#include "portafilter.h"

namespace portafilter {
namespace {

using Commands = std::span<const Command>;

bool IsHelp(const std::string& word) {
  return word == "--help" || word == "-help" || word == "-h";
}

std::string Suggestion(std::string_view word,
                       const std::vector<std::string>& names,
                       std::string_view prefix) {
  const auto nearest = NearestName(word, names);
  return nearest ? StrCat(" (did you mean '", prefix, *nearest, "'?)") : "";
}

void PrintRow(const std::string& name, std::string_view text) {
  std::cout << StrCat("  ", std::left, std::setw(16), name, "  ", text, "\n");
}

void PrintOverview(Commands commands) {
  std::cout << "Usage: portafilter COMMAND [FLAGS]\n\n"
               "Runs Caffe2 convolution nets on an NVIDIA GPU or the CPU.\n\n";
  for (const Command& command : commands) {
    PrintRow(std::string(command.name), command.summary);
  }
  PrintRow("help", "Describes a command: portafilter help COMMAND.");
  PrintRow("--version", "Prints the version.");
}

void PrintHelp(const Command& command) {
  std::cout << "Usage: portafilter " << command.name
            << (command.usage.empty() ? "" : " ") << command.usage << "\n\n"
            << command.summary << "\n\n";
  for (const std::string_view name : command.flags) {
    gflags::CommandLineFlagInfo flag;
    gflags::GetCommandLineFlagInfo(std::string(name).c_str(), &flag);
    if (flag.type != "bool" && !flag.default_value.empty()) {
      flag.description += StrCat(" Default: ", flag.default_value, ".");
    }
    PrintRow(StrCat("--", name), flag.description);
  }
  PrintRow("--v=1", "Logs what happens, to standard error.");
}

StatusOr<const Command*> FindCommand(Commands commands,
                                     const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return &command;
    names.emplace_back(command.name);
  }
  return InvalidArgument("expected a command first (", StrJoin(names, ", "),
                         " or help), but got '", name, "'",
                         Suggestion(name, names, ""));
}

// Sets the flag that `rest` starts with, and takes it off. gflags' own parser
// would take any command's flags, and keep only the last of a repeated one.
Status TakeFlag(const Command& command, Words& rest,
                std::set<std::string>& given) {
  const std::string word = rest[0].substr(rest[0].starts_with("--") ? 2 : 1);
  rest = rest.subspan(1);
  const size_t equals = word.find('=');
  std::string name = word.substr(0, equals);
  std::replace(name.begin(), name.end(), '-', '_');

  std::vector<std::string> allowed(command.flags.begin(), command.flags.end());
  allowed.emplace_back("v");
  gflags::CommandLineFlagInfo flag;
  if (std::find(allowed.begin(), allowed.end(), name) == allowed.end() ||
      !gflags::GetCommandLineFlagInfo(name.c_str(), &flag)) {
    return InvalidArgument(command.name, " has no flag --", name,
                           Suggestion(name, allowed, "--"), "; it takes --",
                           StrJoin(allowed, ", --"));
  }
  if (!given.insert(name).second) {
    return InvalidArgument("--", name,
                           " is given twice; a list is written with commas");
  }

  std::string value;
  if (equals != std::string::npos) {
    value = word.substr(equals + 1);
  } else if (flag.type == "bool") {
    value = "true";
  } else if (!rest.empty() && !rest[0].starts_with("--")) {
    value = rest[0];
    rest = rest.subspan(1);
  } else {
    return InvalidArgument("--", name, " needs a value");
  }
  if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
    return InvalidArgument("--", name, " must be of type ", flag.type,
                           ", not '", value, "'");
  }
  return OkStatus();
}

// Returns the arguments that are not flags.
StatusOr<std::vector<std::string>> TakeFlags(const Command& command,
                                             Words rest) {
  std::vector<std::string> words;
  std::set<std::string> given;
  while (!rest.empty()) {
    if (rest[0].size() > 1 && rest[0].starts_with('-')) {
      PF_RETURN_IF_ERROR(TakeFlag(command, rest, given));
    } else if (words.size() < command.max_words) {
      words.push_back(rest[0]);
      rest = rest.subspan(1);
    } else {
      return InvalidArgument("unexpected argument '", rest[0],
                             "'\nUsage: portafilter ", command.name, " ",
                             command.usage);
    }
  }
  return words;
}

}  // namespace

Status Dispatch(Commands commands, const Registry& registry, Words arguments) {
  if (!arguments.empty() &&
      (arguments[0] == "--version" || arguments[0] == "-version")) {
    std::cout << "portafilter " PF_VERSION "\n";
    return OkStatus();
  }
  const bool help_first =
      !arguments.empty() && (arguments[0] == "help" || IsHelp(arguments[0]));
  if (help_first) arguments = arguments.subspan(1);
  if (arguments.empty() || arguments[0] == "help") {
    PrintOverview(commands);
    return help_first ? OkStatus() : InvalidArgument("expected a command");
  }
  PF_ASSIGN_OR_RETURN(const Command* command,
                      FindCommand(commands, arguments[0]));
  if (help_first || std::any_of(arguments.begin(), arguments.end(), IsHelp)) {
    PrintHelp(*command);
    return OkStatus();
  }
  PF_ASSIGN_OR_RETURN(const auto words,
                      TakeFlags(*command, arguments.subspan(1)));
  // Times and source lines help in a log, but only clutter a warning.
  FLAGS_log_prefix = FLAGS_v > 0;
  return command->run(registry, words);
}

}  // namespace portafilter
