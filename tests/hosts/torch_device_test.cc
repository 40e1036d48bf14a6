// PyTorch's kernels between a fake PyTorch with two GPUs, and a fake plugin
// that takes a workspace for each run.
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hosts/torch/convolution.h"

namespace portafilter::torch {

// Dense float32 on a GPU.
struct TensorObject {
  int32_t device;
  std::vector<int64_t> ones = {1, 1, 1};
};

struct GuardObject {
  int32_t previous;
};

namespace {

int32_t current_device = 0;
std::vector<int32_t> workspace_devices;
pf_allocator allocator;
bool runs_fail = false;

template <typename T>
int32_t Give(T value, T* result) {
  *result = value;
  return 0;
}

void FakePyTorch(StableAbi& abi) {
  abi.aoti_torch_dtype_float32 = [] { return 0; };
  abi.aoti_torch_device_type_cuda = [] { return 0; };
  abi.aoti_torch_get_dtype = abi.aoti_torch_get_device_type =
      [](TensorObject*, int32_t* result) { return Give(0, result); };
  abi.aoti_torch_get_device_index = [](TensorObject* tensor, int32_t* result) {
    return Give(tensor->device, result);
  };
  abi.aoti_torch_get_dim = [](TensorObject* tensor, int64_t* result) {
    return Give(std::ssize(tensor->ones), result);
  };
  abi.aoti_torch_get_sizes =
      abi.aoti_torch_get_strides = [](TensorObject* tensor, int64_t** result) {
        return Give(tensor->ones.data(), result);
      };
  abi.torch_get_const_data_ptr = [](TensorObject*, const void**) { return 0; };
  abi.aoti_torch_delete_tensor_object = [](TensorObject* tensor) {
    delete tensor;
    return 0;
  };
  abi.aoti_torch_get_current_cuda_stream = [](int32_t, void**) { return 0; };
  abi.aoti_torch_create_cuda_guard = [](int32_t device, GuardObject** result) {
    return Give(new GuardObject{std::exchange(current_device, device)}, result);
  };
  abi.aoti_torch_delete_cuda_guard = [](GuardObject* guard) {
    current_device = guard->previous;
    delete guard;
    return 0;
  };
  abi.aoti_torch_cuda_caching_allocator_raw_alloc = [](uint64_t, void**) {
    workspace_devices.push_back(current_device);
    return 0;
  };
}

class TorchDeviceTest : public testing::Test {
 protected:
  TorchDeviceTest() {
    FakePyTorch(const_cast<StableAbi&>(Abi()));
    workspace_devices.clear();
    current_device = 0;
    runs_fail = false;
  }

  static void ConvolveOn(int32_t device) {
    std::vector<Operand> inputs;
    inputs.emplace_back(OwnedTensor(new TensorObject{device}), false);
    inputs.emplace_back(OwnedTensor(new TensorObject{device}), false);
    Convolve({Geometry{.stride = {1}, .pads = {0, 0}, .dilation = {1}}},
             inputs);
  }
};

TEST_F(TorchDeviceTest, TheWorkspaceIsOnTheDeviceOfTheTensors) {
  for (const int32_t device : {1, 0, 1}) {
    ConvolveOn(device);
    EXPECT_EQ(current_device, 0);
  }
  EXPECT_THAT(workspace_devices, testing::ElementsAre(1, 0, 1));
}

TEST_F(TorchDeviceTest, AFailurePutsTheDeviceBack) {
  runs_fail = true;
  EXPECT_THROW(ConvolveOn(1), std::runtime_error);
  EXPECT_EQ(current_device, 0);
}

}  // namespace
}  // namespace portafilter::torch

namespace fake = portafilter::torch;

struct pf_error {};

pf_error* pf_runtime_create(const pf_runtime_options* options,
                            pf_runtime** /*runtime*/) {
  fake::allocator = *options->cuda_allocator;
  return nullptr;
}

pf_error* pf_op_create(pf_runtime* /*runtime*/, pf_bytes /*operator_def*/,
                       pf_device /*device*/, pf_op** /*op*/) {
  return nullptr;
}

void pf_op_destroy(pf_op* /*op*/) {}

const pf_op_info* pf_op_describe(const pf_op* /*op*/) {
  static const pf_op_info kNoOutputs = {};
  return &kNoOutputs;
}

pf_error* pf_op_infer(pf_op* /*op*/, const pf_tensor* /*inputs*/,
                      size_t /*input_count*/, pf_spec* /*outputs*/,
                      size_t /*output_count*/, void* /*stream*/) {
  return nullptr;
}

pf_error* pf_op_run(pf_op* /*op*/, const pf_tensor* inputs,
                    size_t /*input_count*/, const pf_tensor* /*outputs*/,
                    size_t /*output_count*/, void* stream) {
  fake::allocator.allocate(fake::allocator.user_data, inputs->device, stream,
                           1);
  return fake::runs_fail ? new pf_error : nullptr;
}

void pf_error_destroy(pf_error* error) { delete error; }
int32_t pf_error_code(const pf_error* /*error*/) { return PF_ERROR_INTERNAL; }
const char* pf_error_message(const pf_error* /*error*/) { return "it failed"; }
