#include "core/cuda/cublas_lt.h"

#include <cmath>
#include <cstddef>

#include "core/tensor.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/values.h"

namespace portafilter {
namespace {

class MatmulPlanTest : public GpuTest {};

constexpr size_t kWorkspaceLimit = 1 << 20;

StatusOr<Tensor> Upload(DataType type, const Values& values) {
  return Tensor::FromValues(type, {std::ssize(values)}, values, Device::Cuda());
}

// Each array starts `skip` elements into its allocation.
struct Arrays {
  Values a, b, c, bias;
  int skip = 0;
};

StatusOr<Values> Multiply(const MatmulPlan& plan, int algorithm, DataType type,
                          const Arrays& arrays, double alpha, double beta) {
  PF_ASSIGN_OR_RETURN(const Tensor a, Upload(type, arrays.a));
  PF_ASSIGN_OR_RETURN(const Tensor b, Upload(type, arrays.b));
  PF_ASSIGN_OR_RETURN(Tensor c, Upload(type, arrays.c));
  PF_ASSIGN_OR_RETURN(const Tensor bias, Upload(type, arrays.bias));
  const auto bytes = static_cast<int64_t>(plan.workspace_bytes(algorithm));
  PF_ASSIGN_OR_RETURN(Tensor scratch, Tensor::Create(DataType::kUint8, {bytes},
                                                     Device::Cuda()));
  const size_t skip = arrays.skip * SizeOf(type);
  PF_RETURN_IF_ERROR(
      plan.Run({a.data<std::byte>() + skip, b.data<std::byte>() + skip,
                c.mutable_data<std::byte>() + skip,
                bias.data<std::byte>() + skip, alpha, beta},
               scratch.mutable_data(), nullptr, algorithm));
  return c.ToValues();
}

int64_t At(const MatrixLayout& layout, int64_t batch, int64_t row,
           int64_t column) {
  return batch * layout.batch_stride + (layout.transposed
                                            ? column * layout.leading + row
                                            : row * layout.leading + column);
}

// Small integers make every result exact, in every type.
void CheckEveryAlgorithm(const MatmulProblem& p, int skip) {
  Random random(1);
  Arrays arrays = {.skip = skip};
  for (Values* values : {&arrays.a, &arrays.b, &arrays.c, &arrays.bias}) {
    values->resize(8192);
    for (double& value : *values) value = random.Between(-1, 1);
  }
  Values expected = arrays.c;
  for (int64_t i = 0; i < p.batch * p.m * p.n; ++i) {
    const int64_t batch = i / (p.m * p.n), row = i / p.n % p.m,
                  column = i % p.n;
    double& c = expected[skip + At(p.c, batch, row, column)];
    c = -c + (p.has_bias ? arrays.bias[skip + column] : 0);
    for (int64_t k = 0; k < p.k; ++k) {
      c += 2 * arrays.a[skip + At(p.a, batch, row, k)] *
           arrays.b[skip + At(p.b, batch, k, column)];
    }
  }
  const int alignment = skip == 0 ? 256 : static_cast<int>(SizeOf(p.type));
  ASSERT_OK_AND_ASSIGN(
      const MatmulPlan plan,
      MatmulPlan::Create(
          p, {.alignment = alignment, .workspace_limit = kWorkspaceLimit}));
  for (int algorithm = 0; algorithm < plan.num_algorithms(); ++algorithm) {
    EXPECT_LE(plan.workspace_bytes(algorithm), kWorkspaceLimit);
    ASSERT_OK_AND_ASSIGN(const Values c,
                         Multiply(plan, algorithm, p.type, arrays, 2, -1));
    EXPECT_TRUE(AllNear(c, expected, 0)) << "algorithm " << algorithm;
  }
}

TEST_F(MatmulPlanTest, HonoursLayoutsBatchesAndAlignment) {
  for (const DataType type : kFloatTypes) {
    for (int variant = 0; variant < 16; ++variant) {
      SCOPED_TRACE(StrCat(type, " variant ", variant));
      const int odd = variant >> 2 & 1;
      CheckEveryAlgorithm({.type = type,
                           .m = 16,
                           .n = 24,
                           .k = 32,
                           .batch = 3,
                           .a = {(variant & 1) != 0, 40, 0},
                           .b = {(variant & 2) != 0, 48, 2048 + odd},
                           .c = {false, 32, 1024 + odd}},
                          /*skip=*/variant >> 3);
    }
  }
}

TEST_F(MatmulPlanTest, AddsABiasToEachRow) {
  for (const DataType type :
       {DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16}) {
    CheckEveryAlgorithm({.type = type,
                         .m = 16,
                         .n = 24,
                         .k = 32,
                         .a = {false, 32},
                         .b = {true, 32},
                         .c = {false, 24},
                         .has_bias = true},
                        /*skip=*/0);
  }
}

TEST_F(MatmulPlanTest, RoundsToTf32OnlyWhenAllowed) {
  constexpr int kSize = 512;
  constexpr int kCount = kSize * kSize;
  const double fine = 1 + std::ldexp(1, -13);  // TF32 rounds it to 1.
  const Arrays arrays = {Values(kCount, fine), Values(kCount, 1),
                         Values(kCount)};
  for (const bool allow : {false, true}) {
    ASSERT_OK_AND_ASSIGN(
        const MatmulPlan plan,
        MatmulPlan::Create({.m = kSize, .n = kSize, .k = kSize},
                           {.allow_tf32 = allow}));
    ASSERT_OK_AND_ASSIGN(const Values c,
                         Multiply(plan, 0, DataType::kFloat32, arrays, 1, 0));
    EXPECT_TRUE(AllNear(c, Values(kCount, allow ? kSize : kSize * fine), 0));
  }
}

TEST_F(MatmulPlanTest, RefusesWhatItWasNotPlannedFor) {
  EXPECT_ERROR(MatmulPlan::Create({.m = 1, .n = 1, .k = 0}, {}),
               "sizes from 1");
  ASSERT_OK_AND_ASSIGN(const MatmulPlan plan,
                       MatmulPlan::Create({.m = 1, .n = 1, .k = 1}, {}));
  const Values two = {1, 2};
  EXPECT_ERROR(
      Multiply(plan, 0, DataType::kFloat32, {two, two, two, two, 1}, 1, 0),
      "aligned to 256 bytes, not 4");
  EXPECT_ERROR(plan.Run({}, nullptr, nullptr, MatmulPlan::kMaxAlgorithms),
               "none has index");
}

}  // namespace
}  // namespace portafilter
