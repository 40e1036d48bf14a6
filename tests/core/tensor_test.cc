#include "core/tensor.h"

#include <array>
#include <cmath>
#include <limits>

#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"
#include "tests/support/values.h"

namespace portafilter {
namespace {

class TensorTest : public DeviceTest {};
PF_TEST_ON_BOTH_DEVICES(TensorTest);

TEST_P(TensorTest, KeepsValuesOfEveryFloatType) {
  for (const DataType type : kFloatTypes) {
    const Values values = Random(1).Uniform(6, type);
    ASSERT_OK_AND_ASSIGN(const Tensor tensor,
                         Tensor::FromValues(type, {2, 3}, values, device()));
    EXPECT_EQ(tensor.device(), device());
    ASSERT_OK_AND_ASSIGN(const Values read, tensor.ToValues());
    EXPECT_EQ(read, values);
  }
}

TEST_P(TensorTest, ShrinksWithoutMoving) {
  ASSERT_OK_AND_ASSIGN(Tensor tensor,
                       Tensor::Create(DataType::kFloat32, {8}, device()));
  const void* before = tensor.data();
  ASSERT_OK(tensor.Resize(DataType::kFloat64, {2, 2}, device()));
  EXPECT_EQ(tensor.data(), before);
}

TEST_P(TensorTest, FailedResizeLosesNothing) {
  ASSERT_OK_AND_ASSIGN(
      Tensor tensor,
      Tensor::FromValues(DataType::kFloat32, {2}, Values{1, 2}, device()));
  EXPECT_ERROR(tensor.Resize(DataType::kFloat32, {-1}, device()), "negative");
  EXPECT_ERROR(
      tensor.Resize(DataType::kFloat32, {1 << 30, 1 << 30, 16}, device()),
      "limit");
  EXPECT_EQ(tensor.Resize(DataType::kFloat64, {kMaxElements}, device()).code(),
            StatusCode::kOutOfMemory);
  EXPECT_EQ(*tensor.ToValues(), (Values{1, 2}));
}

TEST(BorrowedTensorTest, WritesThroughAndCannotGrow) {
  std::array<float, 2> memory = {1, 2};
  ASSERT_OK_AND_ASSIGN(
      Tensor tensor,
      Tensor::Borrow(memory.data(), DataType::kFloat32, {2}, Device::Cpu()));
  tensor.mutable_data<float>()[1] = 5;
  EXPECT_EQ(memory[1], 5);
  EXPECT_ERROR(tensor.Resize(DataType::kFloat32, {3}, Device::Cpu()),
               "borrowed");
}

template <typename T>
void ExpectRoundsToNearestEven(uint16_t infinity) {
  for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const auto low = std::bit_cast<T>(bits);
    const auto high = std::bit_cast<T>(static_cast<uint16_t>(bits + 1));
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(T(static_cast<float>(low)).bits, bits);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(-std::nextafter(middle, INFINITY)).bits, 0x8000 | (bits + 1));
  }
  EXPECT_EQ(T(std::numeric_limits<float>::max()).bits, infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(NAN))));
  EXPECT_EQ(static_cast<float>(T(1.5F)), 1.5F);
}

TEST(Float16Test, RoundsToNearestEven) {
  ExpectRoundsToNearestEven<Half>(0x7c00);
  ExpectRoundsToNearestEven<BFloat16>(0x7f80);
}

}  // namespace
}  // namespace portafilter
