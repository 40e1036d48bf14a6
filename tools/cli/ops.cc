// portafilter ops
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <variant>

#include "gflags/gflags.h"
#include "tools/cli/commands.h"

DEFINE_bool(markdown, false, "Prints the reference in Markdown.");

namespace portafilter {
namespace {

// An input, an output or an argument.
struct Row {
  std::string name;
  std::string form;
  std::string doc;
};

std::string OneLine(std::string text) {
  std::replace(text.begin(), text.end(), '\n', ' ');
  return text;
}

std::string Trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \n");
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(" \n") + 1 - first);
}

std::string Cell(const std::string& text) {
  std::string cell;
  for (const char letter : OneLine(text)) {
    if (letter == '|') cell += '\\';
    cell += letter;
  }
  return cell;
}

std::string SummaryOf(const Schema& schema) {
  const std::string doc = OneLine(Trimmed(schema.doc));
  const size_t stop = doc.find(". ");
  return stop == std::string::npos ? doc : doc.substr(0, stop + 1);
}

std::string FormOf(const ArgSpec& spec) {
  const std::string type(Describe(spec.type));
  if (spec.required) return type + ", required";
  return std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return type;
        } else {
          return StrCat(type, ", default ", value);
        }
      },
      spec.default_value);
}

void AddPorts(const std::vector<Port>& ports, std::string_view kind,
              std::vector<Row>& rows) {
  bool optional = false;
  for (const Port& port : ports) {
    optional |= port.optional;
    rows.push_back(
        {port.name,
         StrCat(kind, port.repeated ? "s" : "", optional ? ", optional" : ""),
         port.doc});
  }
}

// "Runs on CPU, CUDA (engines: CUDNN). Has a gradient."
std::string FactsOf(const Registry& registry, const Schema& schema) {
  std::vector<std::string> facts;
  if (!schema.aliases.empty()) {
    facts.push_back(StrCat("Also named ", StrJoin(schema.aliases, ", "), "."));
  }
  if (schema.in_place) facts.emplace_back("Can run in place.");
  if (schema.gradient) facts.emplace_back("Has a gradient.");
  // The reference is the same for every build, with CUDA or without.
  if (FLAGS_markdown) return StrJoin(facts, " ");
  for (const DeviceType device : {DeviceType::kCpu, DeviceType::kCuda}) {
    std::vector<std::string> engines = registry.Engines(schema.type, device);
    if (engines.empty()) continue;
    if (engines[0].empty()) engines[0] = "default";
    facts.push_back(
        StrCat("Engines on ", device, ": ", StrJoin(engines, ", "), "."));
  }
  return StrJoin(facts, " ");
}

void PrintRows(std::string_view title, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  if (!FLAGS_markdown) {
    std::cout << "\n" << title << "s:\n";
    for (const auto& [name, form, doc] : rows) {
      std::cout << "  " << name << " (" << form << ")\n";
      if (!doc.empty()) std::cout << "      " << OneLine(doc) << "\n";
    }
    return;
  }
  std::cout << "\n| " << title << " | Form | Meaning |\n| --- | --- | --- |\n";
  for (const auto& [name, form, doc] : rows) {
    std::cout << "| `" << name << "` | " << form << " | " << Cell(doc)
              << " |\n";
  }
}

void PrintSchema(const Registry& registry, const Schema& schema) {
  std::cout << (FLAGS_markdown ? "## " : "") << schema.type << "\n\n"
            << Trimmed(schema.doc) << "\n";
  if (const std::string facts = FactsOf(registry, schema); !facts.empty()) {
    std::cout << "\n" << facts << "\n";
  }
  std::vector<Row> blobs;
  AddPorts(schema.inputs, "input", blobs);
  AddPorts(schema.outputs, "output", blobs);
  PrintRows("Blob", blobs);
  std::vector<Row> args;
  args.reserve(schema.args.size());
  for (const ArgSpec& spec : schema.args) {
    args.push_back({spec.name, FormOf(spec), spec.doc});
  }
  PrintRows("Argument", args);
}

void PrintReference(const Registry& registry) {
  std::cout << "# Operators\n\n"
               "Generated from the schemas. To bring it up to date:\n"
               "`tools/bazel run //tools:portafilter -- ops --markdown > "
               "docs/operators.md`.\n\n"
               "| Operator | Summary |\n| --- | --- |\n";
  for (const Schema* schema : registry.Schemas()) {
    std::cout << "| [" << schema->type << "](#" << ToLower(schema->type)
              << ") | " << Cell(SummaryOf(*schema)) << " |\n";
  }
  for (const Schema* schema : registry.Schemas()) {
    std::cout << "\n";
    PrintSchema(registry, *schema);
  }
}

void PrintList(const Registry& registry) {
  size_t width = 0;
  for (const Schema* schema : registry.Schemas()) {
    width = std::max(width, schema->type.size());
  }
  for (const Schema* schema : registry.Schemas()) {
    std::cout << StrCat(std::left, std::setw(static_cast<int>(width)),
                        schema->type, "  ", SummaryOf(*schema), "\n");
  }
}

Status Ops(const Registry& registry, Words words) {
  if (!words.empty()) {
    PF_ASSIGN_OR_RETURN(const Schema* schema, registry.FindSchema(words[0]));
    PrintSchema(registry, *schema);
  } else if (FLAGS_markdown) {
    PrintReference(registry);
  } else {
    PrintList(registry);
  }
  return OkStatus();
}

}  // namespace

Command OpsCommand() {
  return {.name = "ops",
          .usage = "[TYPE] [--markdown]",
          .summary = "Lists the operators, or describes one.",
          .flags = {"markdown"},
          .max_words = 1,
          .run = Ops};
}

}  // namespace portafilter
