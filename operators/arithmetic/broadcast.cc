#include "operators/arithmetic/broadcast.h"

#include <algorithm>
#include <string>

#include "operators/common/window.h"

namespace portafilter {
namespace {

constexpr int64_t kAlignEnds = -1;

// The axis of A at which B starts, under `broadcast`.
StatusOr<int64_t> ParseStartAxis(const Arguments& args) {
  const int64_t axis = args.Int("axis");
  const std::string letter = args.String("axis_str");
  if (axis < kAlignEnds) {
    return InvalidArgument("argument 'axis' is ", axis,
                           "; expected -1 or more");
  }
  if (letter.empty()) return axis;
  if (axis != kAlignEnds) {
    return InvalidArgument("give either 'axis' or 'axis_str', not both");
  }
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const std::string letters = order == Order::kNchw ? "NCHW" : "NHWC";
  const size_t found = letters.find(letter);
  if (letter.size() != 1 || found == std::string::npos) {
    return InvalidArgument("argument 'axis_str' is '", letter,
                           "'; expected one letter of ", letters);
  }
  return static_cast<int64_t>(found);
}

StatusOr<Broadcast> AlignAtAxis(const Arguments& args, const Shape& a,
                                const Shape& b) {
  PF_ASSIGN_OR_RETURN(int64_t start, ParseStartAxis(args));
  if (start == kAlignEnds) start = std::ssize(a) - std::ssize(b);
  Broadcast broadcast = {a, Shape(a.size(), 1), a};
  for (int64_t i = 0; i < std::ssize(b); ++i) {
    if (b[i] == 1) continue;
    if (start < 0 || start >= std::ssize(a) - i || a[start + i] != b[i]) {
      return InvalidArgument("with 'broadcast', B ", ShapeToString(b),
                             " must match A ", ShapeToString(a),
                             start < 0 ? " and have no more axes"
                                       : StrCat(" from axis ", start, " on"));
    }
    broadcast.b[start + i] = b[i];
  }
  return broadcast;
}

}  // namespace

StatusOr<Broadcast> AlignAsNumPy(const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Broadcast broadcast = {a, b};
  broadcast.a.insert(broadcast.a.begin(), rank - a.size(), 1);
  broadcast.b.insert(broadcast.b.begin(), rank - b.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t a_size = broadcast.a[axis];
    const int64_t b_size = broadcast.b[axis];
    if (a_size != b_size && a_size != 1 && b_size != 1) {
      return InvalidArgument("cannot broadcast A ", ShapeToString(a),
                             " with B ", ShapeToString(b), ": sizes ", a_size,
                             " and ", b_size, " differ, and neither is 1");
    }
    broadcast.result.push_back(a_size == 1 ? b_size : a_size);
  }
  return broadcast;
}

StridedIndex Broadcast::IndexOf(const Shape& operand) const {
  StridedIndex index;
  int64_t stride = 1;
  for (size_t axis = result.size(); axis-- > 0;) {
    index.AddOuterAxis(result[axis], operand[axis] == 1 ? 0 : stride);
    stride *= operand[axis];
  }
  return index;
}

std::vector<ArgSpec> BroadcastArgSpecs() {
  return {
      {"broadcast", ArgType::kInt,
       "0: broadcast as NumPy does. 1: repeat B to A's shape, lined up at "
       "`axis`.",
       0},
      {"axis", ArgType::kInt,
       "With `broadcast`, the axis of A at which B starts; -1 lines up "
       "their last axes.",
       kAlignEnds},
      {"axis_str", ArgType::kString,
       "In place of `axis`: a letter of `order`, such as `C`."},
      {"order", ArgType::kString, "`NCHW` or `NHWC`, for `axis_str`.", "NCHW"}};
}

Status CheckBroadcastArgs(const Arguments& args) {
  return args.Bool("broadcast") ? ParseStartAxis(args).status() : OkStatus();
}

StatusOr<Broadcast> AlignOperands(const Arguments& args, const Shape& a,
                                  const Shape& b) {
  return args.Bool("broadcast") ? AlignAtAxis(args, a, b) : AlignAsNumPy(a, b);
}

}  // namespace portafilter
