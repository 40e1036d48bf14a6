// Applies a function to two broadcast operands, and sums the results.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_TERM_SUM_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_TERM_SUM_H_

#include "core/tensor.h"
#include "operators/arithmetic/broadcast.h"
#include "operators/arithmetic/jobs.h"
#include "operators/common/arrays.h"

namespace portafilter {

template <typename Function>
BinaryJob<Function> MakeBinaryJob(const Broadcast& shapes, const Tensor& a,
                                  const Tensor& b, Tensor& y) {
  return {a.type(),
          shapes.a != shapes.b,
          shapes.IndexOf(shapes.a),
          shapes.IndexOf(shapes.b),
          a.data(),
          b.data(),
          y.mutable_data()};
}

// Keeps its scratch memory between runs.
template <typename Function>
class TermSum {
 public:
  // Sums Function(a, b) over the axes where `kept_shape` has 1, and rounds only
  // the sums.
  Status Run(const Context& context, const Broadcast& shapes, const Tensor& a,
             const Tensor& b, const Shape& kept_shape, Tensor& output) {
    const DataType wide = AccumulatorType(a.type());
    PF_RETURN_IF_ERROR(terms_.Resize(wide, shapes.result, context.device));
    PF_RETURN_IF_ERROR(sums_.Resize(wide, kept_shape, context.device));
    PF_RETURN_IF_ERROR(RunJob(
        context,
        TermsJob<Function>{MakeBinaryJob<Function>(shapes, a, b, terms_)}));
    PF_RETURN_IF_ERROR(
        SumAxes(context, terms_, shapes.result, kept_shape, scratch_, sums_));
    return RunJob(context, RoundJob{output.type(), output.size(), sums_.data(),
                                    output.mutable_data()});
  }

 private:
  Tensor terms_;
  Tensor sums_;
  Tensor scratch_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_TERM_SUM_H_
