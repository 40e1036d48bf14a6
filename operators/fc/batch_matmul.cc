#include <algorithm>
#include <array>
#include <utility>

#include "operators/arithmetic/broadcast.h"
#include "operators/common/definition.h"
#include "operators/fc/fc.h"
#include "operators/fc/product.h"
#include "operators/layout/transpose.h"

namespace portafilter {
namespace {

struct Factor {
  // Its elements for each matrix of `whole`, transposed or as they are stored.
  StridedIndex IndexFor(const Shape& whole, bool transposes) const {
    StridedIndex index;
    index.AddOuterAxis(transposes ? rows : columns, transposes ? columns : 1);
    index.AddOuterAxis(transposes ? columns : rows, transposes ? 1 : columns);
    int64_t stride = rows * columns;
    for (size_t axis = whole.size(); axis-- > 0;) {
      index.AddOuterAxis(whole[axis], batch[axis] == 1 ? 0 : stride);
      stride *= batch[axis];
    }
    return index;
  }

  Shape batch;
  // As it is stored.
  int64_t rows;
  int64_t columns;
  bool transposed;
};

struct Factors {
  int64_t m() const { return a.transposed ? a.columns : a.rows; }
  int64_t n() const { return b.transposed ? b.rows : b.columns; }
  int64_t k() const { return a.transposed ? a.rows : a.columns; }

  Factor a;
  Factor b;
  Shape batch;
  Shape result;
};

// A list is a row on the left, and a column on the right.
Factor FactorOf(const Shape& shape, bool transposed, bool is_left) {
  if (shape.size() == 1) return {{}, 1, shape[0], !is_left};
  return {{shape.begin(), shape.end() - 2},
          shape.end()[-2],
          shape.back(),
          transposed};
}

StatusOr<Factors> MeasureFactors(const Arguments& args,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  if (a.empty() || b.empty()) return InvalidArgument("a factor has rank 0");
  Factors factors = {FactorOf(a, args.Bool("trans_a"), true),
                     FactorOf(b, args.Bool("trans_b"), false)};
  const int64_t depth =
      factors.b.transposed ? factors.b.columns : factors.b.rows;
  if (factors.k() != depth) {
    return InvalidArgument("A has ", factors.k(), " columns, but B has ", depth,
                           " rows");
  }
  if (!args.Bool("broadcast") && factors.a.batch != factors.b.batch) {
    return InvalidArgument("the batch axes differ, which needs 'broadcast'");
  }
  PF_ASSIGN_OR_RETURN(const Broadcast batch,
                      AlignAsNumPy(factors.a.batch, factors.b.batch));
  factors.a.batch = batch.a;
  factors.b.batch = batch.b;
  factors.result = factors.batch = batch.result;
  if (a.size() > 1) factors.result.push_back(factors.m());
  if (b.size() > 1) factors.result.push_back(factors.n());
  return factors;
}

class BatchMatMulOperator final : public Operator {
 public:
  explicit BatchMatMulOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const Factors factors, MeasureFactors(args_, inputs));
    const Factor& a = factors.a;
    const Factor& b = factors.b;
    // A product takes at most one transposed factor.
    const bool turns_a = a.transposed && b.transposed;
    MatmulProblem problem = {.type = inputs[0].type,
                             .m = factors.m(),
                             .n = factors.n(),
                             .k = factors.k(),
                             .batch = NumElements(factors.batch),
                             .a = {.transposed = a.transposed && !turns_a},
                             .b = {.transposed = b.transposed}};
    copies_ = {};
    if (turns_a || a.batch != factors.batch) {
      copies_[0] = a.IndexFor(factors.batch, turns_a);
    }
    if (NumElements(b.batch) == 1 && !problem.a.transposed) {
      problem.m *= std::exchange(problem.batch, 1);
    } else if (b.batch != factors.batch) {
      copies_[1] = b.IndexFor(factors.batch, false);
    }
    product_ = DenseProduct(problem, args_.Bool("enable_tensor_core"));
    return OkStatus();
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    std::array factors = {inputs[0], inputs[1]};
    for (int i = 0; i < 2; ++i) {
      if (!copies_[i]) continue;
      PF_RETURN_IF_ERROR(scratch_[i].Resize(
          inputs[i]->type(), {copies_[i]->count()}, context.device));
      PF_RETURN_IF_ERROR(
          CopyStrided(context, *inputs[i], *copies_[i], scratch_[i]));
      factors[i] = &scratch_[i];
    }
    return product_.Run(context, *factors[0], *factors[1], nullptr,
                        *outputs[0]);
  }

 private:
  Arguments args_;
  std::array<std::optional<StridedIndex>, 2> copies_;
  std::array<Tensor, 2> scratch_;
  DenseProduct product_;
};

StatusOr<TensorSpecs> InferBatchMatMul(const Arguments& args,
                                       const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const Factors factors, MeasureFactors(args, inputs));
  for (const int64_t side : {factors.m(), factors.n()}) {
    Shape copy = factors.batch;
    copy.insert(copy.end(), {side, factors.k()});
    PF_RETURN_IF_ERROR(CheckShape(copy).WithContext("a broadcast factor"));
  }
  return TensorSpecs{{inputs[0].type, factors.result}};
}

}  // namespace

Status RegisterBatchMatMul(Registry& registry) {
  using enum ArgType;
  return AddOnBothDevices(
      registry,
      {.type = "BatchMatMul",
       .doc = "Multiplies the matrices in the last two axes, as NumPy's "
              "`matmul` does.",
       .inputs = {{"A", "A float tensor."}, {"B", "Of A's type."}},
       .outputs = {{"Y", "The products."}},
       .args = {{"trans_a", kInt, "1 transposes A's matrices first.", 0},
                {"trans_b", kInt, "Likewise for B.", 0},
                {"broadcast", kInt, "1 lets the other axes broadcast.", 0},
                {"enable_tensor_core", kInt, "As for `FC`.", 1}},
       .infer = InferBatchMatMul,
       .traits =
           Always({.sixteen_bits = true, .acts_as = ActsAs::kBatchMatMul})},
      MakeOperator<BatchMatMulOperator>);
}

}  // namespace portafilter
