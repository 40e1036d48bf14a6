// Prints a ConvProblem and reads it back. Tuning files hold these strings, so a
// new field must be left out at its default.
#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <limits>
#include <utility>
#include <vector>

#include "core/shape.h"
#include "operators/conv/problem.h"

namespace portafilter {
namespace {

// In the order of DataType.
constexpr std::array<std::string_view, 4> kTypeNames = {"f32", "f64", "f16",
                                                        "bf16"};

constexpr std::string_view kConstant = "constant_filter";

constexpr std::array<std::pair<char, int64_t ConvGeometry::*>, 4> kCounts = {{
    {'n', &ConvGeometry::batch},
    {'c', &ConvGeometry::channels},
    {'k', &ConvGeometry::filters},
    {'g', &ConvGeometry::groups},
}};

constexpr std::array<std::pair<char, int64_t ConvAxis::*>, 6> kAxisFields = {{
    {'i', &ConvAxis::in},
    {'o', &ConvAxis::out},
    {'f', &ConvAxis::kernel},
    {'s', &ConvAxis::stride},
    {'d', &ConvAxis::dilation},
    {'p', &ConvAxis::pad},
}};

// In the order of ConvStep::Kind.
constexpr auto kStepNames = std::to_array<std::string_view>(
    {"", "scale", "shift", "sample_scale", "sample_shift", "snake", "add", "",
     "", "correlate"});
constexpr std::string_view kSlopeOf = "slope_";

std::string Exactly(float value) {
  return StrCat(std::setprecision(std::numeric_limits<float>::max_digits10),
                value);
}

std::string NameOf(Activation activation) {
  const ActivationFacts facts = FactsOf(activation);
  std::string name(facts.name);
  return facts.has_alpha ? name + ":" + Exactly(activation.alpha) : name;
}

std::optional<Activation> ReadActivation(const std::string& text) {
  const size_t colon = text.find(':');
  const auto kind = FindActivation(text.substr(0, colon));
  if (!kind || kActivations[*kind].has_alpha != (colon != std::string::npos)) {
    return std::nullopt;
  }
  if (colon == std::string::npos) return Activation(*kind);
  const auto alpha =
      static_cast<float>(ParseDouble(text.substr(colon + 1)).value_or(NAN));
  return std::isfinite(alpha) ? std::optional(Activation(*kind, alpha))
                              : std::nullopt;
}

std::vector<std::string> PartNames(const ConvProblem& problem) {
  const auto all = std::to_array<std::pair<bool, std::string>>({
      {problem.fprop(), "fprop"},
      {problem.dgrad(), "dgrad"},
      {problem.bias, "bias"},
      {problem.residual, "residual"},
      {problem.activation != Activation::kIdentity, NameOf(problem.activation)},
      {problem.statistics, "statistics"},
      {problem.wgrad, "wgrad"},
      {problem.sums == Side::kX, "sum_x"},
      {problem.sums == Side::kY, "sum_y"},
      {problem.accumulate, "accumulate"},
  });
  std::vector<std::string> names;
  for (const auto& [present, name] : all) {
    if (present) names.push_back(name);
  }
  return names;
}

std::string StepsText(const char* field, const ConvSteps& steps) {
  const std::string text = ToString(steps);
  return text.empty() ? "" : StrCat(" ", field, "=", text);
}

bool ReadSteps(const std::string& text, ConvSteps& steps) {
  const std::vector<std::string> names = StrSplit(text, '+');
  if (names.empty() || names.size() > steps.size()) return false;
  steps = {};
  for (size_t i = 0; i < names.size(); ++i) {
    const auto* const known = std::ranges::find(kStepNames, names[i]);
    const bool is_slope = names[i].starts_with(kSlopeOf);
    const std::optional<Activation> activation =
        ReadActivation(names[i].substr(is_slope ? kSlopeOf.size() : 0));
    if (activation && (is_slope ? HasSlopeStep : IsPointwise)(*activation)) {
      steps[i] = {is_slope ? ConvStep::kSlope : ConvStep::kActivate,
                  *activation};
    } else if (known != kStepNames.end() && !known->empty()) {
      steps[i] = {static_cast<ConvStep::Kind>(known - kStepNames.begin())};
    } else {
      return false;
    }
  }
  return true;
}

std::string FormsText(const ConvProblem& problem) {
  std::string text;
  for (int i = 0; i < kConvTensors; ++i) {
    const auto& [type, strides] = problem.forms[i];
    if (!type && !strides) continue;
    text += StrCat(" ", NameOf(static_cast<ConvTensor>(i)), "=",
                   type ? kTypeNames[static_cast<size_t>(*type)] : "",
                   strides ? "@" + StrJoin(*strides, "x") : "");
  }
  return text;
}

// Of "3x5". None if one is no number, or is too large.
std::vector<int64_t> ReadNumbers(std::string_view text) {
  std::vector<int64_t> numbers;
  for (const std::string& piece : StrSplit(text, 'x')) {
    const auto number = ParseInt(piece);
    if (!number || *number > kMaxElements || *number < -kMaxElements) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

bool ReadJoined(const std::string& text, ConvProblem& problem) {
  const std::vector<int64_t> channels = ReadNumbers(text);
  if (channels.empty() || channels.size() > problem.joined.size() ||
      std::ranges::min(channels) < 1) {
    return false;
  }
  problem.joined = {};
  std::ranges::copy(channels, problem.joined.begin());
  return true;
}

bool ReadForm(const std::string& text, TensorForm& form) {
  const size_t at = text.find('@');
  if (at != 0) {
    const StatusOr<DataType> type = ParseShortTypeName(text.substr(0, at));
    if (!type.ok()) return false;
    form.type = *type;
  }
  if (at == std::string::npos) return true;
  const std::vector<int64_t> strides = ReadNumbers(text.substr(at + 1));
  if (strides.size() != form.strides.emplace().size()) return false;
  std::ranges::copy(strides, form.strides->begin());
  return true;
}

bool ReadNamedField(const std::string& name, const std::string& value,
                    ConvProblem& problem) {
  if (name == "joined" || name == "joined_frames") {
    problem.joins_frames = name != "joined";
    return ReadJoined(value, problem);
  }
  if (name == "before") return ReadSteps(value, problem.before);
  if (name == "after") return ReadSteps(value, problem.after);
  for (int i = 0; i < kConvTensors; ++i) {
    if (name == NameOf(static_cast<ConvTensor>(i))) {
      return ReadForm(value, problem.forms[i]);
    }
  }
  return false;
}

bool ReadPart(const std::string& name, ConvProblem& problem) {
  if (name == "fprop" || name == "dgrad") {
    problem.writes = name == "fprop" ? Side::kY : Side::kX;
  } else if (name == "sum_x" || name == "sum_y") {
    problem.sums = name == "sum_x" ? Side::kX : Side::kY;
  } else if (const auto activation = ReadActivation(name)) {
    problem.activation = *activation;
  } else if (name == "bias") {
    problem.bias = true;
  } else if (name == "residual") {
    problem.residual = true;
  } else if (name == "statistics") {
    problem.statistics = true;
  } else if (name == "wgrad") {
    problem.wgrad = true;
  } else if (name == "accumulate") {
    problem.accumulate = true;
  } else {
    return false;
  }
  return true;
}

bool ReadField(const std::string& field, ConvProblem& problem) {
  if (const size_t equals = field.find('='); equals != std::string::npos) {
    return ReadNamedField(field.substr(0, equals), field.substr(equals + 1),
                          problem);
  }
  if (field == kConstant) return problem.constant_filter = true;
  const std::string rest = field.substr(1);
  if (field[0] == '*') {
    const auto scale = ParseDouble(rest);
    problem.scale = static_cast<float>(scale.value_or(1));
    return scale.has_value();
  }
  const std::vector<int64_t> numbers = ReadNumbers(rest);
  if (numbers.empty() || numbers.size() > 3) return false;
  for (const auto& [letter, member] : kAxisFields) {
    if (letter != field[0]) continue;
    for (size_t i = 0; i < numbers.size(); ++i) {
      problem.geometry.axes[3 - numbers.size() + i].*member = numbers[i];
    }
    return true;
  }
  if (numbers.size() != 1) return false;
  for (const auto& [letter, member] : kCounts) {
    if (letter != field[0]) continue;
    problem.geometry.*member = numbers[0];
    return true;
  }
  if (field[0] != 'a' || numbers[0] > kMaxAlignment) return false;
  problem.alignment = static_cast<int>(numbers[0]);
  return true;
}

Status Read(std::string_view text, ConvProblem& problem) {
  const std::vector<std::string> words = StrSplit(text, ' ');
  if (words.size() < 3 || (words[2] != "nchw" && words[2] != "nhwc")) {
    return InvalidArgument(
        "expected the passes, type and order, as in 'fprop f16 nhwc n8 c64 "
        "k128 i56x56 o56x56 f3x3 p1x1'");
  }
  for (const std::string& part : StrSplit(words[0], '+')) {
    if (!ReadPart(part, problem)) {
      return InvalidArgument("unknown pass '", part, "'");
    }
  }
  PF_ASSIGN_OR_RETURN(problem.type, ParseShortTypeName(words[1]));
  problem.order = words[2] == "nchw" ? Order::kNchw : Order::kNhwc;
  for (size_t i = 3; i < words.size(); ++i) {
    if (!ReadField(words[i], problem)) {
      return InvalidArgument("bad field '", words[i], "'");
    }
  }
  return problem.Validate();
}

}  // namespace

std::string ToString(const ConvProblem& problem) {
  const ConvGeometry& geometry = problem.geometry;
  std::string text = StrCat(StrJoin(PartNames(problem), "+"), " ",
                            kTypeNames[static_cast<size_t>(problem.type)],
                            problem.order == Order::kNchw ? " nchw" : " nhwc");
  for (const auto& [letter, member] : kCounts) {
    if (letter != 'g' || geometry.groups != 1) {
      text += StrCat(" ", letter, geometry.*member);
    }
  }
  for (const auto& [letter, member] : kAxisFields) {
    std::vector<int64_t> numbers;
    bool is_default = true;
    for (int i = 3 - geometry.rank(); i < 3; ++i) {
      numbers.push_back(geometry.axes[i].*member);
      is_default = is_default && numbers.back() == ConvAxis().*member;
    }
    if (!is_default) text += StrCat(" ", letter, StrJoin(numbers, "x"));
  }
  if (problem.alignment != kMaxAlignment) {
    text += StrCat(" a", problem.alignment);
  }
  if (problem.scale != 1) text += " *" + Exactly(problem.scale);
  const char* joined = problem.joins_frames ? " joined_frames=" : " joined=";
  for (int i = 0; i < kMostJoined && problem.joined[i] > 0; ++i) {
    text += StrCat(i == 0 ? joined : "x", problem.joined[i]);
  }
  text += StepsText("before", problem.before) +
          StepsText("after", problem.after) + FormsText(problem);
  return problem.constant_filter ? StrCat(text, " ", kConstant) : text;
}

std::ostream& operator<<(std::ostream& out, const ConvProblem& problem) {
  return out << ToString(problem);
}

StatusOr<ConvProblem> ParseProblem(std::string_view text) {
  ConvProblem problem;
  PF_RETURN_IF_ERROR(Read(text, problem).WithContext("problem '", text, "'"));
  return problem;
}

std::string ToString(const ConvSteps& steps) {
  std::vector<std::string> names;
  for (const ConvStep& step : steps) {
    if (step.kind == ConvStep::kNone) break;
    names.push_back(step.has_operand()
                        ? std::string(kStepNames[step.kind])
                        : StrCat(step.kind == ConvStep::kSlope ? kSlopeOf : "",
                                 NameOf(step.activation)));
  }
  return StrJoin(names, "+");
}

std::optional<ConvSteps> ParseSteps(const std::string& text) {
  ConvSteps steps;
  if (text.empty() || ReadSteps(text, steps)) return steps;
  return std::nullopt;
}

StatusOr<DataType> ParseShortTypeName(std::string_view name) {
  for (size_t i = 0; i < kTypeNames.size(); ++i) {
    const auto type = static_cast<DataType>(i);
    if (name == kTypeNames[i] || name == NameOf(type)) return type;
  }
  return InvalidArgument("unknown type '", name, "'; expected one of ",
                         StrJoin(kTypeNames, ", "),
                         ", or a full name such as float16");
}

}  // namespace portafilter
