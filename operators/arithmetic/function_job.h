// Functions of one float. The choice is made at run time, since it is the same
// for all threads and one kernel then serves them all.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_FUNCTION_JOB_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_FUNCTION_JOB_H_

#include <cmath>

#include "core/data_type.h"
#include "operators/common/elementwise.h"

namespace portafilter {

struct FloatFunction {
  enum Kind {
    kAbs,
    kNegative,
    kSign,
    kFloor,
    kCeil,
    kRound,
    kReciprocal,
    kSqrt,
    kPow,
    kExp,
    kLog,
    kSin,
    kCos,
    kSoftplus,
    kSoftsign,
    kMish,
    kSelu,
  };

  template <typename V>
  PF_HOST_DEVICE static V Softplus(V x) {
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
  }

  template <typename V>
  PF_HOST_DEVICE V operator()(V x) const {
    switch (kind) {
      case kAbs:
        return std::abs(x);
      case kNegative:
        return -x;
      case kSign:
        return x > 0 ? 1 : (x < 0 ? -1 : x);
      case kFloor:
        return std::floor(x);
      case kCeil:
        return std::ceil(x);
      case kRound:
        return std::rint(x);
      case kReciprocal:
        return 1 / x;
      case kSqrt:
        return std::sqrt(x);
      case kPow:
        return alpha == 2 ? x * x : std::pow(x, static_cast<V>(alpha));
      case kExp:
        return std::exp(x);
      case kLog:
        return std::log(x);
      case kSin:
        return std::sin(x);
      case kCos:
        return std::cos(x);
      case kSoftplus:
        return Softplus(x);
      case kSoftsign:
        return x / (1 + std::abs(x));
      case kMish:
        return x * std::tanh(Softplus(x));
      default:
        return scale * (x > 0 ? x : alpha * std::expm1(x));
    }
  }

  Kind kind;
  float alpha = 0;
  float scale = 1;
};

struct FunctionJob {
  template <typename Backend>
  Status Run(const Backend& backend) const {
    return DispatchFloat(type, [&]<typename T>(T) {
      return MapElements<T>(backend, count, function, y, x);
    });
  }

  FloatFunction function;
  DataType type;
  int64_t count;
  const void* x;
  void* y;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_FUNCTION_JOB_H_
