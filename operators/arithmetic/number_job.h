// Arithmetic, comparisons and logic on any type. It is slower than BinaryJob,
// and serves what that lacks: sizes, masks and rare functions.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_NUMBER_JOB_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_NUMBER_JOB_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "operators/common/indexing.h"
#include "operators/common/job.h"
#include "operators/common/number_view.h"

namespace portafilter {

enum class NumberFunction {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMin,
  kMax,
  kPRelu,
  kRemainder,       // With the dividend's sign.
  kFloorRemainder,  // With the divisor's.
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kAnd,
  kOr,
  kXor,
  // These ignore B.
  kNot,
  kIsNan,
  kAbs,
  kNegative,
  kSign,
};

// Integers round towards zero, and give 0 for a divisor of 0.
PF_HOST_DEVICE inline int64_t Quotient(int64_t a, int64_t b) {
  if (b == -1) return static_cast<int64_t>(-Wrapping(a));
  return b == 0 ? 0 : a / b;
}
PF_HOST_DEVICE inline double Quotient(double a, double b) { return a / b; }

PF_HOST_DEVICE inline int64_t Remainder(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}
PF_HOST_DEVICE inline double Remainder(double a, double b) {
  return std::fmod(a, b);
}

PF_HOST_DEVICE inline int64_t RaisedTo(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits /= 2, square *= square) {
    if (bits % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}
PF_HOST_DEVICE inline double RaisedTo(double base, double exponent) {
  return std::pow(base, exponent);
}

template <typename V>
PF_HOST_DEVICE V FloorRemainder(V a, V b) {
  const V rest = Remainder(a, b);
  if constexpr (std::is_floating_point_v<V>) {
    if (rest == 0) return std::copysign(rest, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename V>
PF_HOST_DEVICE V Evaluate(NumberFunction function, V a, V b) {
  switch (function) {
    case NumberFunction::kAdd:
      return static_cast<V>(Wrapping(a) + Wrapping(b));
    case NumberFunction::kSub:
      return static_cast<V>(Wrapping(a) - Wrapping(b));
    case NumberFunction::kMul:
      return static_cast<V>(Wrapping(a) * Wrapping(b));
    case NumberFunction::kDiv:
      return Quotient(a, b);
    case NumberFunction::kPow:
      return RaisedTo(a, b);
    case NumberFunction::kMin:
      return Smaller()(a, b);
    case NumberFunction::kMax:
      return Larger()(a, b);
    case NumberFunction::kPRelu:
      return a > 0 ? a : static_cast<V>(Wrapping(a) * Wrapping(b));
    case NumberFunction::kRemainder:
      return Remainder(a, b);
    case NumberFunction::kFloorRemainder:
      return FloorRemainder(a, b);
    case NumberFunction::kEqual:
      return a == b;
    case NumberFunction::kNotEqual:
      return a != b;
    case NumberFunction::kLess:
      return a < b;
    case NumberFunction::kLessOrEqual:
      return a <= b;
    case NumberFunction::kGreater:
      return a > b;
    case NumberFunction::kGreaterOrEqual:
      return a >= b;
    case NumberFunction::kAnd:
      return a != 0 && b != 0;
    case NumberFunction::kOr:
      return a != 0 || b != 0;
    case NumberFunction::kXor:
      return (a != 0) != (b != 0);
    case NumberFunction::kNot:
      return a == 0;
    case NumberFunction::kIsNan:
      return std::isnan(static_cast<double>(a));
    case NumberFunction::kAbs:
      return a < 0 ? static_cast<V>(-Wrapping(a)) : a;
    case NumberFunction::kNegative:
      return static_cast<V>(-Wrapping(a));
    default:
      return a > 0 ? 1 : (a < 0 ? -1 : a);
  }
}

// The indexes map Y's elements to A's and B's.
struct NumberJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return backend.ForEach(a_index.count(), *this);
  }

  PF_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t in_a = a_index.Offset(i);
    const int64_t in_b = b_index.Offset(i);
    if (a.holds_floats() || b.holds_floats()) {
      y.Set(i, Evaluate(function, a.Get<double>(in_a), b.Get<double>(in_b)));
    } else {
      y.Set(i, Evaluate(function, a.Get<int64_t>(in_a), b.Get<int64_t>(in_b)));
    }
  }

  NumberFunction function;
  StridedIndex a_index;
  StridedIndex b_index;
  NumberReader a;
  NumberReader b;
  NumberWriter y;
};

template <typename Bits>
struct WhereBody {
  PF_HOST_DEVICE void operator()(int64_t i) const {
    const int from =
        static_cast<const uint8_t*>(inputs[0])[indexes[0].Offset(i)] ? 1 : 2;
    static_cast<Bits*>(y)[i] =
        static_cast<const Bits*>(inputs[from])[indexes[from].Offset(i)];
  }

  StridedIndex indexes[3];
  const void* inputs[3];
  void* y;
};

// The inputs are the condition, and the values for true and for false.
struct WhereJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    if (element_bytes == 1) return RunOn<uint8_t>(backend);
    if (element_bytes == 2) return RunOn<uint16_t>(backend);
    return element_bytes == 4 ? RunOn<uint32_t>(backend)
                              : RunOn<uint64_t>(backend);
  }

  template <typename Bits, typename Backend>
  Status RunOn(const Backend& backend) const {
    return backend.ForEach(indexes[0].count(),
                           WhereBody<Bits>{{indexes[0], indexes[1], indexes[2]},
                                           {inputs[0], inputs[1], inputs[2]},
                                           y});
  }

  size_t element_bytes;
  StridedIndex indexes[3];
  const void* inputs[3];
  void* y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_NUMBER_JOB_H_
