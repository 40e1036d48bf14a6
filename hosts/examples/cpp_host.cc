// Links the plugin, adds an operator, and runs it in a net after a convolution.
#include <portafilter.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string_view>

namespace {

constexpr pf_device kCpu = {PF_CPU, 0};
constexpr pf_dtype kFloat32 = {PF_FLOAT, 32, 1};

template <typename Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

void Check(pf_error* error) {
  const Owned<pf_error> owned(error, pf_error_destroy);
  if (error != nullptr) throw std::runtime_error(pf_error_message(error));
}

int64_t SizeOf(const pf_tensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.ndim, int64_t{1},
                         std::multiplies<>());
}

// The schema has fixed both counts at 1.
pf_error* InferCap(void* /*user_data*/, const pf_args* /*args*/,
                   const pf_tensor* x, size_t /*inputs*/, pf_spec* y,
                   size_t /*outputs*/) {
  if (x->dtype.code != PF_FLOAT || x->dtype.bits != 32) {
    return pf_error_create(PF_ERROR_INVALID_ARGUMENT, "X must be float32");
  }
  y->dtype = x->dtype;
  y->ndim = x->ndim;
  std::copy_n(x->shape, x->ndim, y->shape);
  return nullptr;
}

pf_error* RunCap(void* /*user_data*/, void* /*state*/, const pf_args* args,
                 const pf_tensor* x, size_t /*inputs*/, const pf_tensor* y,
                 size_t /*outputs*/, void* /*stream*/) {
  const auto limit = static_cast<float>(pf_args_float(args, "limit"));
  const auto* from = static_cast<const float*>(x->data);
  std::transform(from, from + SizeOf(*x), static_cast<float*>(y->data),
                 [&](float value) { return std::min(value, limit); });
  return nullptr;
}

void RegisterCap(pf_runtime* runtime) {
  const pf_port x = {"X", "A float32 tensor."};
  const pf_port y = {"Y", "Of the same shape."};
  const pf_arg limit = {"limit", "The largest result.", PF_ARG_FLOAT, 0, "1"};
  const pf_schema schema = {.struct_size = sizeof(pf_schema),
                            .type = "Cap",
                            .doc = "Lowers each element to at most `limit`.",
                            .flags = PF_SCHEMA_CPU,
                            .inputs = &x,
                            .input_count = 1,
                            .outputs = &y,
                            .output_count = 1,
                            .args = &limit,
                            .arg_count = 1};
  const pf_op_callbacks callbacks = {
      .struct_size = sizeof(pf_op_callbacks), .infer = InferCap, .run = RunCap};
  Check(pf_op_register(runtime, &schema, &callbacks));
}

constexpr std::string_view kNet = R"(
  op { type: "Conv" input: ["X", "W"] output: "Z" arg { name: "kernel" i: 2 } }
  op { type: "Cap" input: "Z" output: "Y" arg { name: "limit" f: 6 } }
)";

void RunExample() {
  pf_runtime* runtime = nullptr;
  Check(pf_runtime_create(nullptr, &runtime));
  const Owned<pf_runtime> owned_runtime(runtime, pf_runtime_destroy);
  RegisterCap(runtime);

  float filter[] = {1, -1, 2, 0};
  const int64_t filter_shape[] = {1, 1, 2, 2};
  const pf_named_tensor w = {"W", {filter, kCpu, 4, kFloat32, filter_shape}};
  const pf_net_options options = {
      .struct_size = sizeof(pf_net_options), .weights = &w, .weight_count = 1};
  pf_net* net = nullptr;
  Check(pf_net_create(runtime, {kNet.data(), kNet.size()}, &options, kCpu,
                      nullptr, &net));
  const Owned<pf_net> owned_net(net, pf_net_destroy);

  // Each thread that runs the net needs a session of its own.
  pf_session* session = nullptr;
  Check(pf_session_create(net, &session));
  const Owned<pf_session> owned_session(session, pf_session_destroy);

  float image[] = {3, 1, 4, 1, 5, 9, 2, 6, 5};
  const int64_t image_shape[] = {1, 1, 3, 3};
  const pf_named_tensor x = {"X", {image, kCpu, 4, kFloat32, image_shape}};
  Check(pf_session_run(session, &x, 1, nullptr));
  pf_tensor y;
  Check(pf_session_output(session, "Y", &y));
  for (int64_t i = 0; i < SizeOf(y); ++i) {
    std::cout << (i == 0 ? "" : " ") << static_cast<const float*>(y.data)[i];
  }
  std::cout << "\n";
}

}  // namespace

int main() {
  try {
    RunExample();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
