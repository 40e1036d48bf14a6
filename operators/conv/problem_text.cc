// Prints a ConvProblem and reads it back. Tuning files hold these strings, so a
// new field must be left out at its default.
#include <algorithm>
#include <array>
#include <bit>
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

std::vector<std::string_view> PartNames(const ConvProblem& problem) {
  const std::array<std::pair<bool, std::string_view>, 9> all = {{
      {problem.fprop(), "fprop"},
      {problem.dgrad(), "dgrad"},
      {problem.bias, "bias"},
      {problem.residual, "residual"},
      {problem.activation != Activation::kIdentity,
       kActivationNames[static_cast<size_t>(problem.activation)]},
      {problem.wgrad, "wgrad"},
      {problem.sums == Side::kX, "sum_x"},
      {problem.sums == Side::kY, "sum_y"},
      {problem.accumulate, "accumulate"},
  }};
  std::vector<std::string_view> names;
  for (const auto& [present, name] : all) {
    if (present) names.push_back(name);
  }
  return names;
}

bool ReadPart(const std::string& name, ConvProblem& problem) {
  if (name == "fprop" || name == "dgrad") {
    problem.writes = name == "fprop" ? Side::kY : Side::kX;
  } else if (name == "sum_x" || name == "sum_y") {
    problem.sums = name == "sum_x" ? Side::kX : Side::kY;
  } else if (const auto activation = FindActivation(name)) {
    problem.activation = *activation;
  } else if (name == "bias") {
    problem.bias = true;
  } else if (name == "residual") {
    problem.residual = true;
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
  const std::string rest = field.substr(1);
  if (field[0] == '*') {
    const auto scale = ParseDouble(rest);
    problem.scale = static_cast<float>(scale.value_or(1));
    return scale.has_value();
  }
  std::vector<int64_t> numbers;
  for (const std::string& piece : StrSplit(rest, 'x')) {
    const auto number = ParseInt(piece);
    if (!number || *number > kMaxElements || *number < -kMaxElements) {
      return false;
    }
    numbers.push_back(*number);
  }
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

Status CheckValid(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (problem.pass_count() == 0 ||
      (problem.has_epilogue() && !problem.has_data_pass())) {
    return InvalidArgument("a pass is missing");
  }
  if (g.groups < 1 || g.channels % g.groups != 0 || g.filters % g.groups != 0) {
    return InvalidArgument("g must divide c and k");
  }
  if (problem.alignment < static_cast<int>(SizeOf(problem.type)) ||
      !std::has_single_bit(static_cast<unsigned>(problem.alignment))) {
    return InvalidArgument("a must be a power of two, at least an element");
  }
  for (const ConvAxis& axis : g.axes) {
    if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1) {
      return InvalidArgument("f, s and d must be at least 1");
    }
    PF_RETURN_IF_ERROR(CheckShape(Shape{axis.out, axis.stride}));
    PF_RETURN_IF_ERROR(CheckShape(Shape{axis.kernel, axis.dilation}));
  }
  const auto& [d, h, w] = g.axes;
  PF_RETURN_IF_ERROR(CheckShape(Shape{g.batch, g.channels, d.in, h.in, w.in}));
  PF_RETURN_IF_ERROR(
      CheckShape(Shape{g.batch, g.filters, d.out, h.out, w.out}));
  return CheckShape(
      Shape{g.filters, g.group_channels(), d.kernel, h.kernel, w.kernel});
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
  return CheckValid(problem);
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
  if (problem.scale != 1) {
    text += StrCat(" *",
                   std::setprecision(std::numeric_limits<float>::max_digits10),
                   problem.scale);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const ConvProblem& problem) {
  return out << ToString(problem);
}

StatusOr<ConvProblem> ParseProblem(std::string_view text) {
  ConvProblem problem;
  PF_RETURN_IF_ERROR(Read(text, problem).WithContext("problem '", text, "'"));
  return problem;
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
