// The C interface, on both devices.
#include <portafilter.h>

#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "tests/hosts/host.h"

namespace portafilter {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kConv[] =
    "type: 'Conv' input: ['X', 'W'] output: 'Y' arg { name: 'kernel' i: 2 }";
const Floats kImage = {3, 1, 4, 1, 5, 9, 2, 6, 5};
const Floats kFilter = {1, -1, 2, 0};
const Floats kResult = {4, 7, 0, 8};

std::vector<std::string> Strings(const char* const* items, size_t count) {
  return {items, items + count};
}

class HostOpTest : public HostTest {
 protected:
  static HostArray Image(Shape strides = {}, uint64_t offset = 0) {
    return {device(), {1, 1, 3, 3}, kImage, std::move(strides), offset};
  }
  static HostArray Filter() { return {device(), {1, 1, 2, 2}, kFilter}; }
  static HostArray Output(Shape strides = {}, uint64_t offset = 0) {
    return {device(), {1, 1, 2, 2}, {}, std::move(strides), offset};
  }
};
PF_TEST_ON_BOTH_DEVICES(HostOpTest);

TEST_P(HostOpTest, ListsSchemas) {
  std::set<std::string> types;
  while (const pf_schema* next = pf_schema_at(runtime_.get(), types.size())) {
    ASSERT_TRUE(types.insert(next->type).second);
  }
  EXPECT_THAT(types, testing::IsSupersetOf({"Conv", "ConvTranspose", "Relu"}));

  const pf_schema* conv = nullptr;
  ASSERT_OK(Result(pf_schema_find(runtime_.get(), "Conv2D", &conv)));
  EXPECT_STREQ(conv->type, "Conv");
  EXPECT_EQ(conv->flags, PF_SCHEMA_CPU | PF_SCHEMA_GRADIENT |
                             (pf_cuda_version() > 0) * PF_SCHEMA_CUDA);
  ASSERT_GE(conv->input_count, 3);
  EXPECT_STREQ(conv->inputs[2].name, "bias");
  EXPECT_EQ(conv->inputs[2].flags, PF_PORT_OPTIONAL);
  const auto* group = std::find_if(
      conv->args, conv->args + conv->arg_count,
      [](const pf_arg& arg) { return arg.name == std::string("group"); });
  ASSERT_NE(group, conv->args + conv->arg_count);
  EXPECT_EQ(group->type, PF_ARG_INT);
  EXPECT_STREQ(group->default_value, "1");
  EXPECT_ERROR(Result(pf_schema_find(runtime_.get(), "conv", &conv)),
               "did you mean 'Conv'?) [2]");
}

TEST_P(HostOpTest, InfersPreparesAndRunsOnAnotherThreadWithoutItsRuntime) {
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  runtime_.reset();
  auto x = Image(), w = Filter(), y = Output();
  pf_tensor shapes[] = {x.view(), w.view()};
  shapes[0].data = shapes[1].data = nullptr;
  pf_spec spec;
  ASSERT_OK(Result(pf_op_infer(op.get(), shapes, 2, &spec, 1, nullptr)));
  EXPECT_THAT(Shape(spec.shape, spec.shape + spec.ndim),
              ElementsAre(1, 1, 2, 2));
  EXPECT_EQ(spec.dtype.bits, 32);
  ASSERT_OK(Result(pf_op_prepare(op.get(), shapes, 2, nullptr)));
  std::thread([&] {
    EXPECT_OK(Run(op, {x.view(), w.view()}, {y.view()}));
  }).join();
  EXPECT_EQ(y.Read(), kResult);
}

TEST_P(HostOpTest, TakesAnyStridesOffsetAndAlignment) {
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  auto w = Filter();
  for (const Shape& strides :
       {Shape{}, {0, 0, 1, 3}, {7, 7, 10, 2}, {0, 0, -3, -1}}) {
    for (const uint64_t offset : {256, 260, 258, 257}) {
      SCOPED_TRACE(StrCat(ShapeToString(strides), " at ", offset));
      auto x = Image(strides, offset), y = Output(strides, offset);
      ASSERT_OK(Run(op, {x.view(), w.view()}, {y.view()}));
      EXPECT_EQ(y.Read(), kResult);
      EXPECT_TRUE(y.StaysInBounds());
      EXPECT_EQ(x.Read(), kImage);
    }
  }
  HostArray ones(device(), {1, 1, 3, 3}, Floats(9, 1), {0, 0, 0, 0});
  auto y = Output();
  ASSERT_OK(Run(op, {ones.view(), w.view()}, {y.view()}));
  EXPECT_THAT(y.Read(), ElementsAre(2, 2, 2, 2));
}

TEST_P(HostOpTest, AnOutputMayOverlapAnInput) {
  ASSERT_OK_AND_ASSIGN(const auto op,
                       MakeOp("type: 'Transpose' input: 'X' output: 'Y'"));
  HostArray x(device(), {3, 3}, kImage);
  ASSERT_OK(Run(op, {x.view()}, {x.view()}));
  EXPECT_THAT(x.Read(), ElementsAre(3, 1, 2, 1, 5, 6, 4, 9, 5));
}

TEST_P(HostOpTest, RunsADefinitionInPlaceWhereverItsTensorsLie) {
  UseAllocator();
  ASSERT_OK_AND_ASSIGN(const auto op,
                       MakeOp("type: 'Relu' input: 'X' output: 'X'"));
  auto x = Filter(), y = Output();
  ASSERT_OK(Run(op, {x.view()}, {y.view()}));
  EXPECT_EQ(x.Read(), kFilter);
  EXPECT_THAT(y.Read(), ElementsAre(1, 0, 2, 0));
  ASSERT_OK(Run(op, {x.view()}, {x.view()}));
  EXPECT_EQ(x.Read(), y.Read());
  EXPECT_EQ(allocator_.allocations, 0);
}

TEST_P(HostOpTest, AccumulatesIntoAStridedOutput) {
  ASSERT_OK_AND_ASSIGN(
      const auto op,
      MakeOp("type: 'ConvGradient' input: ['X', 'W', 'dY'] output: 'dW' "
             "arg { name: 'kernel' i: 2 } arg { name: 'no_bias' i: 1 } "
             "arg { name: 'accumulate' i: 1 }"));
  auto x = Image(), w = Filter();
  HostArray dy(device(), {1, 1, 2, 2}, {1, 0, 0, 0});
  HostArray dw(device(), {1, 1, 2, 2}, {10, 20, 30, 40}, {0, 0, 1, 2});
  ASSERT_OK(Run(op, {x.view(), w.view(), dy.view()}, {dw.view()}));
  EXPECT_THAT(dw.Read(), ElementsAre(13, 21, 31, 45));
}

TEST_P(HostOpTest, ReadsAndWritesSizesOnTheCpu) {
  ASSERT_OK_AND_ASSIGN(
      const auto op,
      MakeOp("type: 'Reshape' input: ['X', 'to'] output: ['Y', 'from']"));
  HostArray x(device(), {3, 3}, kImage), y(device(), {9, 1});
  int64_t to[] = {-1, 1}, from[2] = {};
  const int64_t two = 2;
  const auto sizes = [&](int64_t* data) -> pf_tensor {
    return {data, kHostCpu, 1, {PF_INT, 64, 1}, &two};
  };
  const pf_tensor inputs[] = {x.view(), sizes(to)};
  ASSERT_OK(Result(pf_op_prepare(op.get(), inputs, 2, nullptr)));
  ASSERT_OK(Run(op, {inputs, inputs + 2}, {y.view(), sizes(from)}));
  EXPECT_EQ(y.Read(), kImage);
  EXPECT_THAT(from, ElementsAre(3, 3));
}

TEST_P(HostOpTest, RunsAnEmptyBatchWithNullData) {
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  HostArray x(device(), {0, 1, 3, 3}), y(device(), {0, 1, 2, 2});
  auto w = Filter();
  pf_tensor in = x.view(), out = y.view();
  in.data = out.data = nullptr;
  EXPECT_OK(Run(op, {in, w.view()}, {out}));
}

TEST_P(HostOpTest, ItsGradientsDefinitionsRun) {
  const pf_gradient* made = nullptr;
  const char* seed = "dY";
  ASSERT_OK(Result(
      pf_gradient_create(runtime_.get(), Bytes(kConv), &seed, 1, &made)));
  const std::shared_ptr<const pf_gradient> gradient(made, pf_gradient_destroy);
  EXPECT_THAT(Strings(made->input_gradients, made->input_count),
              ElementsAre("X_grad", "W_grad"));
  ASSERT_EQ(made->operator_count, 1);
  const auto [binary, size] = made->operator_defs[0];
  ASSERT_OK_AND_ASSIGN(const auto op,
                       MakeOp({static_cast<const char*>(binary), size}));
  const pf_op_info* info = pf_op_describe(op.get());
  EXPECT_STREQ(info->type, "ConvGradient");
  EXPECT_THAT(Strings(info->inputs, info->input_count),
              ElementsAre("X", "W", "dY"));
  EXPECT_THAT(Strings(info->outputs, info->output_count),
              ElementsAre("W_grad", "X_grad"));

  auto x = Image(), w = Filter(), dw = Output(), dx = Image();
  HostArray dy(device(), {1, 1, 2, 2}, {0, 0, 0, 1});
  ASSERT_OK(Run(op, {x.view(), w.view(), dy.view()}, {dw.view(), dx.view()}));
  EXPECT_THAT(dw.Read(), ElementsAre(5, 9, 6, 5));
  EXPECT_THAT(dx.Read(), ElementsAre(0, 0, 0, 0, 1, -1, 0, 2, 0));
  pf_tensor inside = dw.view();
  inside.data = dx.view().data;
  EXPECT_ERROR(Run(op, {x.view(), w.view(), dy.view()}, {inside, dx.view()}),
               "overlaps output 'W_grad'");
}

TEST_P(HostOpTest, NamesWhatIsWrong) {
  EXPECT_ERROR(MakeOp("type: 'Conv' inptu: 'X'"), "line 1, column");
  EXPECT_ERROR(MakeOp("\x0a\x7f\x01"), "not an OperatorDef");
  EXPECT_ERROR(MakeOp(""), "has no type [1]");
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  auto x = Image(), w = Filter(), y = Output();
  const auto with_x = [&](const auto& change) {
    pf_tensor changed = x.view();
    change(changed);
    return Run(op, {changed, w.view()}, {y.view()});
  };
  const int64_t vast[] = {0, 0, INT64_MIN, 1}, negative[] = {1, 1, -3, 3};
  EXPECT_ERROR(with_x([](auto& t) { t.data = nullptr; }), "'X': the data is");
  EXPECT_ERROR(with_x([](auto& t) { t.shape = nullptr; }), "the shape is");
  EXPECT_ERROR(with_x([](auto& t) { t.ndim = -1; }), "ndim is -1");
  EXPECT_ERROR(with_x([](auto& t) { t.dtype.lanes = 4; }), "4 lanes [3]");
  EXPECT_ERROR(with_x([](auto& t) { t.dtype.bits = 64; }), "the same type");
  EXPECT_ERROR(with_x([](auto& t) { t.device = {PF_CUDA, 9}; }), "on cuda:9");
  EXPECT_ERROR(with_x([](auto& t) { t.device = {10, 0}; }), "device_type");
  EXPECT_ERROR(with_x([&](auto& t) { t.strides = vast; }), "beyond any memory");
  EXPECT_ERROR(with_x([&](auto& t) { t.shape = negative; }), "-3");
  EXPECT_ERROR(Run(op, {x.view()}, {y.view()}), "expected 2 inputs");
  EXPECT_ERROR(Run(op, {x.view(), w.view()}, {}), "expected 1 outputs");
  EXPECT_ERROR(Run(op, {x.view(), w.view()}, {x.view()}),
               "but the result is float32 [1, 1, 2, 2]");
  auto broadcast = Output({0, 0, 0, 1});
  EXPECT_ERROR(Run(op, {x.view(), w.view()}, {broadcast.view()}), "stride 0");
  EXPECT_ERROR(Run(nullptr, {}, {}), "op is a null pointer");
  ASSERT_OK(with_x([](auto&) {}));
  EXPECT_EQ(y.Read(), kResult);
}

TEST_P(HostOpTest, TakesStructsOfOtherVersions) {
  struct {
    pf_runtime_options known = {sizeof(known) + sizeof(void*)};
    const void* later = nullptr;
  } options;
  const auto create = [&] {
    pf_runtime* runtime = runtime_.get();
    Status status = Result(pf_runtime_create(&options.known, &runtime));
    EXPECT_EQ(runtime != nullptr, status.ok());
    pf_runtime_destroy(runtime);
    return status;
  };
  EXPECT_OK(create());
  options.later = this;
  EXPECT_ERROR(create(), "does not know [3]");
  const pf_allocator lacks_callbacks = {};
  options.known = {sizeof(options.known), nullptr, &lacks_callbacks};
  EXPECT_ERROR(create(), "needs both");
  options.known.struct_size = offsetof(pf_runtime_options, cuda_allocator);
  EXPECT_OK(create());
  options.known.struct_size = 0;
  EXPECT_ERROR(create(), "set it to sizeof(pf_runtime_options)");
}

TEST_P(HostOpTest, BorrowsCopiesFromTheHostsAllocatorForOneCall) {
  UseAllocator();
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  auto x = Image({0, 0, 1, 3}), w = Filter(), y = Output({0, 0, 1, 2});
  allocator_.full = true;
  EXPECT_ERROR(Run(op, {x.view(), w.view()}, {y.view()}), "allocator has no");
  allocator_.full = false;
  ASSERT_OK(Run(op, {x.view(), w.view()}, {y.view()}));
  EXPECT_EQ(y.Read(), kResult);
  EXPECT_GE(allocator_.allocations, 2);
  EXPECT_THAT(allocator_.lent, testing::IsEmpty());
}

TEST_P(HostOpTest, CopiesThroughABuffer) {
  const pf_spec spec = {kHostFloat32, 4, {1, 1, 3, 3}};
  pf_buffer* made = nullptr;
  ASSERT_OK(Result(pf_buffer_create(runtime_.get(), &spec,
                                    DlpackDevice(device()), nullptr, &made)));
  const std::shared_ptr<pf_buffer> buffer(made, pf_buffer_destroy);
  const auto copy = [&](const pf_tensor& from, const pf_tensor& to) {
    return Result(pf_copy(runtime_.get(), &from, &to, nullptr));
  };
  HostArray from(Device::Cpu(), {1, 1, 3, 3}, kImage, {0, 0, 1, 4}, 1);
  HostArray to(Device::Cpu(), {1, 1, 3, 3}, {}, {0, 0, -3, 1}, 102);
  auto between = Image({0, 0, 2, 7});
  ASSERT_OK(copy(from.view(), *pf_buffer_tensor(made)));
  ASSERT_OK(copy(*pf_buffer_tensor(made), between.view()));
  ASSERT_OK(copy(between.view(), to.view()));
  EXPECT_EQ(to.Read(), kImage);
  EXPECT_ERROR(copy(from.view(), Output().view()), "cannot copy");
}

TEST_P(HostOpTest, LogsToTheHostsSinkUntilShutdown) {
  std::string log;
  pf_set_log_sink(
      [](void* text, int32_t severity, const char* message) {
        *static_cast<std::string*>(text) += StrCat(severity, ": ", message);
      },
      &log);
  pf_set_log_verbosity(1);
  ASSERT_OK_AND_ASSIGN(const auto op, MakeOp(kConv));
  auto x = Image(), w = Filter(), y = Output();
  EXPECT_OK(Run(op, {x.view(), w.view()}, {y.view()}));
  EXPECT_THAT(std::exchange(log, ""), HasSubstr("0: fprop f32"));
  EXPECT_OK(Result(pf_shutdown()));
  EXPECT_OK(Run(op, {x.view(), w.view()}, {y.view()}));
  pf_set_log_verbosity(0);
  EXPECT_EQ(log, "");
  EXPECT_EQ(y.Read(), kResult);
}

// ---- Callbacks ----

struct Calls {
  pf_runtime* runtime;
  int live_states = 0;
  std::string arguments;
};

// It copies its input, through the library, so it runs on either device.
Status RegisterEcho(Calls& calls, const char* type = "Echo") {
  const pf_port port = {"X"};
  const pf_arg args[] = {{"count", "", PF_ARG_INT, PF_ARG_REQUIRED},
                         {"gain", "", PF_ARG_FLOAT, 0, "0.5"},
                         {"mode", "", PF_ARG_STRING, 0, "plain"},
                         {"sizes", "", PF_ARG_INTS}};
  const pf_schema schema = {.struct_size = sizeof(pf_schema),
                            .type = type,
                            .flags = PF_SCHEMA_CPU | PF_SCHEMA_CUDA,
                            .inputs = &port,
                            .input_count = 1,
                            .outputs = &port,
                            .output_count = 1,
                            .args = args,
                            .arg_count = std::size(args)};
  pf_op_callbacks callbacks = {sizeof(callbacks), &calls};
  callbacks.infer = [](void*, const pf_args*, const pf_tensor* x, size_t,
                       pf_spec* y, size_t) -> pf_error* {
    if (x->ndim != 4) return pf_error_create(PF_ERROR_UNSUPPORTED, "not 4D");
    *y = {x->dtype, 4, {x->shape[0], x->shape[1], x->shape[2], x->shape[3]}};
    return nullptr;
  };
  callbacks.run = [](void*, void* state, const pf_args*, const pf_tensor* x,
                     size_t, const pf_tensor* y, size_t, void* stream) {
    return pf_copy(static_cast<Calls*>(state)->runtime, x, y, stream);
  };
  callbacks.create = [](void* data, const pf_args* given,
                        void** state) -> pf_error* {
    const int64_t count = pf_args_int(given, "count");
    if (count < 0) return pf_error_create(PF_ERROR_IO, "negative");
    size_t size = 0;
    const int64_t* sizes = pf_args_ints(given, "sizes", &size);
    auto* seen = static_cast<Calls*>(data);
    seen->arguments =
        StrCat(count, " ", pf_args_float(given, "gain"), " ",
               pf_args_string(given, "mode", nullptr), " ",
               ShapeToString({sizes, size}), " ", pf_args_has(given, "mode"));
    ++seen->live_states;
    *state = seen;
    return nullptr;
  };
  callbacks.destroy = [](void*, void* state) {
    --static_cast<Calls*>(state)->live_states;
  };
  return Result(pf_op_register(calls.runtime, &schema, &callbacks));
}

TEST_P(HostOpTest, RunsTheHostsOwnOperator) {
  Calls calls = {runtime_.get()};
  ASSERT_OK(RegisterEcho(calls));
  EXPECT_ERROR(RegisterEcho(calls, "Conv"), "already registered");
  const pf_schema* listed = nullptr;
  ASSERT_OK(Result(pf_schema_find(runtime_.get(), "Echo", &listed)));
  EXPECT_STREQ(listed->args[1].default_value, "0.5");

  const std::string echo = "type: 'Echo' input: 'X' output: 'Y' ";
  EXPECT_ERROR(MakeOp(echo), "'count' (an integer) is required");
  EXPECT_ERROR(MakeOp(echo + "arg { name: 'count' i: -1 }"), "negative [6]");
  ASSERT_OK_AND_ASSIGN(auto op,
                       MakeOp(echo + "arg { name: 'count' i: 3 } "
                                     "arg { name: 'sizes' ints: [4, 5] }"));
  EXPECT_EQ(calls.arguments, "3 0.5 plain [4, 5] 0");
  EXPECT_EQ(calls.live_states, 1);
  auto w = Filter(), y = Output({0, 0, 1, 2});
  ASSERT_OK(Run(op, {w.view()}, {y.view()}));
  EXPECT_EQ(y.Read(), kFilter);
  HostArray flat(device(), {4});
  EXPECT_ERROR(Run(op, {flat.view()}, {y.view()}), "not 4D");
  op.reset();
  EXPECT_EQ(calls.live_states, 0);
}

// ---- Nets ----

class HostNetTest : public HostOpTest {
 protected:
  using Session = std::shared_ptr<pf_session>;

  Status Load(const std::string& def, std::string_view init,
              const std::vector<pf_named_tensor>& weights = {},
              uint32_t flags = 0) {
    const pf_net_options options = {sizeof(options), Bytes(init),
                                    weights.data(),  weights.size(),
                                    nullptr,         flags};
    pf_net* net = nullptr;
    PF_RETURN_IF_ERROR(
        Result(pf_net_create(runtime_.get(), Bytes(def), &options,
                             DlpackDevice(device()), nullptr, &net)));
    net_.reset(net, pf_net_destroy);
    return OkStatus();
  }

  Session Open() const {
    pf_session* session = nullptr;
    EXPECT_OK(Result(pf_session_create(net_.get(), &session)));
    return {session, pf_session_destroy};
  }

  // Returns the blob Y.
  StatusOr<Floats> Infer(const Session& session,
                         const std::vector<pf_named_tensor>& inputs) const {
    PF_RETURN_IF_ERROR(Result(
        pf_session_run(session.get(), inputs.data(), inputs.size(), nullptr)));
    pf_tensor y;
    PF_RETURN_IF_ERROR(Result(pf_session_output(session.get(), "Y", &y)));
    HostArray host(Device::Cpu(), {y.shape, y.shape + y.ndim});
    const pf_tensor to = host.view();
    PF_RETURN_IF_ERROR(Result(pf_copy(runtime_.get(), &y, &to, nullptr)));
    return host.Read();
  }

  static constexpr char kInit[] =
      "op { type: 'GivenTensorFill' output: 'W' "
      "     arg { name: 'shape' ints: [1, 1, 2, 2] } "
      "     arg { name: 'values' floats: [1, -1, 2, 0] } }";

  std::shared_ptr<pf_net> net_;
};
PF_TEST_ON_BOTH_DEVICES(HostNetTest);

TEST_P(HostNetTest, ThreadsRunOneNet) {
  ASSERT_OK(Load(StrCat("op {", kConv, "}"), kInit));
  const pf_net_info* info = pf_net_describe(net_.get());
  EXPECT_THAT(Strings(info->inputs, info->input_count), ElementsAre("X"));
  EXPECT_THAT(Strings(info->outputs, info->output_count), ElementsAre("Y"));
  std::vector<std::jthread> threads;
  for (const float k : {1, 2, 3}) {
    threads.emplace_back([&, k] {
      Floats image = kImage;
      for (float& value : image) value *= k;
      // One input is on the CPU, whatever the net's device.
      HostArray x(k == 1 ? Device::Cpu() : device(), {1, 1, 3, 3}, image,
                  k == 2 ? Shape{} : Shape{0, 0, 1, 3});
      const Session session = Open();
      for (int run = 0; run < 20; ++run) {
        ASSERT_OK_AND_ASSIGN(const Floats y, Infer(session, {{"X", x.view()}}));
        ASSERT_THAT(y, ElementsAre(4 * k, 7 * k, 0, 8 * k));
      }
    });
  }
}

TEST_P(HostNetTest, SessionsShareWeightsAndGiveTheHostItsMemoryBack) {
  UseAllocator();
  HostArray w(device(), {1, 1, 9, 9}, Floats(81, 1));
  ASSERT_OK(
      Load("op { type: 'Conv' input: ['X', 'W'] output: 'Y' "
           "     arg { name: 'kernel' i: 9 } }",
           {}, {{"W", w.view()}}));
  std::vector sessions = {Open(), Open()};
  net_.reset();
  std::vector<int64_t> copies_of_w;
  for (const Session& session : sessions) {
    ASSERT_OK_AND_ASSIGN(const Floats y, Infer(session, {{"X", w.view()}}));
    EXPECT_THAT(y, ElementsAre(81));
    copies_of_w.push_back(
        std::count_if(allocator_.lent.begin(), allocator_.lent.end(),
                      [](auto block) { return block.second == 81 * 4; }));
  }
  EXPECT_GT(copies_of_w[0], 0);
  EXPECT_EQ(copies_of_w[1], copies_of_w[0]);
  sessions.clear();
  EXPECT_THAT(allocator_.lent, testing::IsEmpty());
}

class RunIntoTest : public HostNetTest {
 protected:
  void SetUp() override {
    HostNetTest::SetUp();
    if (IsSkipped()) return;
    UseAllocator();
    ASSERT_OK(
        Load("op { type: 'Relu' input: 'X' output: 'A' }"
             "op { type: 'Add' input: ['A', 'X'] output: 'Y' }"
             "op { type: 'Mul' input: ['A', 'Y'] output: 'Z' }"
             "external_output: ['Y', 'Z']",
             {}));
    session_ = Open();
  }

  Status RunInto(const pf_tensor& x,
                 const std::vector<pf_named_tensor>& outputs) {
    const pf_named_tensor input = {"X", x};
    return Result(pf_session_run_into(session_.get(), &input, 1, outputs.data(),
                                      outputs.size(), nullptr));
  }

  Session session_;
};
PF_TEST_ON_BOTH_DEVICES(RunIntoTest);

TEST_P(RunIntoTest, WritesTheHostsTensorsAndKeepsNoActivations) {
  HostArray x(device(), {3}, {-1, 2, 3});
  for (int run = 0; run < 3; ++run) {
    HostArray y(device(), {3}), z(device(), {3});
    const int allocations = allocator_.allocations;
    ASSERT_OK(RunInto(x.view(), {{"Y", y.view()}, {"Z", z.view()}}));
    EXPECT_THAT(y.Read(), ElementsAre(-1, 4, 6));
    EXPECT_THAT(z.Read(), ElementsAre(0, 8, 18));
    EXPECT_EQ(allocator_.allocations, allocations + 1);
    EXPECT_THAT(allocator_.lent, testing::IsEmpty());

    // The other kind of run leaves those tensors alone.
    if (run != 1) continue;
    HostArray ones(device(), {3}, {1, 1, 1});
    ASSERT_OK_AND_ASSIGN(const Floats own,
                         Infer(session_, {{"X", ones.view()}}));
    EXPECT_THAT(own, ElementsAre(2, 2, 2));
    EXPECT_THAT(y.Read(), ElementsAre(-1, 4, 6));
    session_ = Open();
  }
}

TEST_P(RunIntoTest, RefusesTensorsThatDoNotFit) {
  HostArray x(device(), {3}, {-1, 2, 3}), y(device(), {3}), z(device(), {3});
  const auto with_z = [&](const char* name, const pf_tensor& tensor) {
    return RunInto(x.view(), {{"Y", y.view()}, {name, tensor}});
  };
  EXPECT_ERROR(RunInto(x.view(), {{"Y", y.view()}}), "given for output 'Z'");
  EXPECT_ERROR(with_z("A", z.view()), "no output 'A'");
  EXPECT_ERROR(with_z("Z", x.view()), "'Z' overlaps 'X'");
  EXPECT_ERROR(with_z("Z", y.view()), "'Y' overlaps 'Z'");
  HostArray strided(device(), {3}, {}, {2}), shorter(device(), {2}),
      longer(device(), {4});
  EXPECT_ERROR(with_z("Z", strided.view()), "must be dense");
  EXPECT_ERROR(with_z("Z", shorter.view()), "cannot hold");
  EXPECT_TRUE(shorter.StaysInBounds());
  EXPECT_ERROR(with_z("Z", longer.view()), "but its tensor is");
  ASSERT_OK(with_z("Z", z.view()));
  EXPECT_THAT(z.Read(), ElementsAre(0, 8, 18));
}

TEST_P(HostNetTest, TrainsAndThenLoadsWhatItSaved) {
  ASSERT_OK(Load("op { type: 'Mul' input: ['X', 'W'] output: 'Y' }", kInit));
  const pf_training_options options = {.struct_size = sizeof(options),
                                       .loss = "Y",
                                       .optimizer = PF_OPTIMIZER_SGD,
                                       .learning_rate = 2};
  pf_net* trainer = nullptr;
  ASSERT_OK(Result(
      pf_net_create_training(Open().get(), &options, nullptr, &trainer)));
  net_.reset(trainer, pf_net_destroy);
  const Session session = Open();
  HostArray x(device(), {1, 1, 2, 2}, {1, 2, 3, 4});
  ASSERT_OK_AND_ASSIGN(Floats y, Infer(session, {{"X", x.view()}}));
  EXPECT_THAT(y, ElementsAre(1, -2, 6, 0));

  const std::string path = StrCat(testing::TempDir(), "trainer.pb");
  ASSERT_OK(
      Result(pf_session_save(session.get(), path.c_str(), nullptr, nullptr)));
  std::ostringstream saved;
  saved << std::ifstream(path).rdbuf();
  ASSERT_OK(Load(saved.str(), {}));
  ASSERT_OK_AND_ASSIGN(y, Infer(Open(), {{"X", x.view()}}));
  EXPECT_THAT(y, ElementsAre(-1, -10, -12, -32));
}

TEST_P(HostNetTest, AnInputStandsInForAWeightForOneRun) {
  ASSERT_OK(Load(StrCat("op {", kConv, "}"), kInit));
  const Session session = Open();
  auto x = Image();
  HostArray w(device(), {1, 1, 2, 2}, {1, 0, 0, 0});
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK_AND_ASSIGN(Floats y,
                         Infer(session, {{"X", x.view()}, {"W", w.view()}}));
    EXPECT_THAT(y, ElementsAre(3, 1, 1, 5));
    ASSERT_OK_AND_ASSIGN(y, Infer(session, {{"X", x.view()}}));
    EXPECT_EQ(y, kResult);
  }
}

TEST_P(HostNetTest, ANetWritesNeitherItsInputsNorAnotherSessionsWeights) {
  ASSERT_OK(
      Load("op { type: 'Relu' input: 'X' output: 'X' }"
           "op { type: 'Add' input: ['W', 'X'] output: 'W' }"
           "op { type: 'Relu' input: 'W' output: 'Y' }",
           kInit));
  auto x = Filter();
  for (const Session& session : {Open(), Open()}) {
    for (const float k : {2, 3}) {
      ASSERT_OK_AND_ASSIGN(const Floats y, Infer(session, {{"X", x.view()}}));
      EXPECT_THAT(y, ElementsAre(k, 0, 2 * k, 0));
    }
  }
  EXPECT_EQ(x.Read(), kFilter);
}

TEST_P(HostNetTest, BorrowedWeightsAreReadWhereTheyLie) {
  constexpr uint32_t kBorrow = PF_NET_AS_WRITTEN | PF_NET_BORROW_WEIGHTS;
  const std::string conv = StrCat("op {", kConv, "}");
  HostArray w(device(), {1, 1, 2, 2});
  auto filter = Filter();
  auto x = Image();
  ASSERT_OK(Load(conv, kInit, {{"W", w.view()}}, kBorrow));
  const pf_tensor from = filter.view();
  const pf_tensor to = w.view();
  ASSERT_OK(Result(pf_copy(runtime_.get(), &from, &to, nullptr)));
  ASSERT_OK_AND_ASSIGN(const Floats y, Infer(Open(), {{"X", x.view()}}));
  EXPECT_EQ(y, kResult);

  EXPECT_ERROR(Load(conv, kInit, {{"W", w.view()}}, PF_NET_BORROW_WEIGHTS),
               "needs PF_NET_AS_WRITTEN");
  EXPECT_ERROR(Load("op { type: 'Add' input: ['W', 'X'] output: 'W' }", kInit,
                    {{"W", w.view()}}, kBorrow),
               "updates 'W', which is borrowed");
}

TEST_P(HostNetTest, ListsTheWeightsThatItUpdates) {
  ASSERT_OK(
      Load("op { type: 'Relu' input: 'X' output: 'X' }"
           "op { type: 'Add' input: ['W', 'X'] output: 'W' }",
           kInit));
  const pf_net_info* info = pf_net_describe(net_.get());
  EXPECT_THAT(Strings(info->state, info->state_count), ElementsAre("W"));
}

TEST_P(HostNetTest, KeepsItsPrecisionWhenAFusionStopsHolding) {
  HostArray one(device(), {1, 1, 1, 1}, {1});
  const pf_named_tensor w = {"W", one.view()};
  const pf_net_options options = {.struct_size = sizeof(options),
                                  .weights = &w,
                                  .weight_count = 1,
                                  .precision = {PF_FLOAT, 16, 1}};
  pf_net* net = nullptr;
  ASSERT_OK(Result(
      pf_net_create(runtime_.get(),
                    Bytes("op { type: 'Conv' input: ['X', 'W'] output: 'A' "
                          "     arg { name: 'kernel' i: 1 } } "
                          "op { type: 'Add' input: ['A', 'Z'] output: 'Y' }"),
                    &options, DlpackDevice(device()), nullptr, &net)));
  net_.reset(net, pf_net_destroy);
  const Session session = Open();
  // A residual, then a broadcast. float16 drops the fraction.
  for (const int64_t batch : {1, 2, 2, 1}) {
    HostArray x(device(), {batch, 1, 1, 1}, Floats(batch, 1024.25));
    ASSERT_OK_AND_ASSIGN(const Floats y,
                         Infer(session, {{"X", x.view()}, {"Z", one.view()}}));
    EXPECT_EQ(y, Floats(batch, 1025));
  }
}

TEST_P(HostNetTest, FollowsInputsThatMoveAndChange) {
  ASSERT_OK(Load(StrCat("op {", kConv, "}"), kInit));
  const Session session = Open();
  std::vector<HostArray> inputs;
  for (const float k : {1, 2, 3, 4}) {
    Floats image = kImage;
    for (float& value : image) value *= k;
    HostArray& x = inputs.emplace_back(device(), Shape{1, 1, 3, 3}, image);
    ASSERT_OK_AND_ASSIGN(const Floats y, Infer(session, {{"X", x.view()}}));
    EXPECT_THAT(y, ElementsAre(4 * k, 7 * k, 0, 8 * k));
  }
}

TEST_P(HostNetTest, AnOutputMayBeTheNextRunsInput) {
  const auto loop = [&](const std::string& net, int runs) -> StatusOr<Floats> {
    PF_RETURN_IF_ERROR(Load(net, {}));
    const Session session = Open();
    HostArray first(device(), {2, 3}, {1, 2, 3, 4, 5, 6});
    pf_named_tensor x = {"X", first.view()};
    while (--runs > 0) {
      PF_RETURN_IF_ERROR(Result(pf_session_run(session.get(), &x, 1, nullptr)));
      PF_RETURN_IF_ERROR(
          Result(pf_session_output(session.get(), "Y", &x.tensor)));
    }
    return Infer(session, {x});
  };
  ASSERT_OK_AND_ASSIGN(
      Floats y, loop("op { type: 'Transpose' input: 'X' output: 'Y' }", 6));
  EXPECT_THAT(y, ElementsAre(1, 2, 3, 4, 5, 6));
  // The output outgrows its memory on each run.
  ASSERT_OK_AND_ASSIGN(y,
                       loop("op { type: 'Concat' input: ['X', 'X'] output: 'Y' "
                            "     arg { name: 'axis' i: 0 } }",
                            6));
  ASSERT_EQ(y.size(), 6 << 6);
  for (size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], 1 + i % 6);
}

TEST_P(HostNetTest, OutputsMayComeBackAsEachOther) {
  ASSERT_OK(
      Load("op { type: 'Add' input: ['X', 'Y'] output: 'Y' } "
           "op { type: 'Relu' input: 'X' output: 'X' } "
           "external_output: ['X', 'Y']",
           {}));
  const Session session = Open();
  HostArray one(device(), {1}, {1}), two(device(), {1}, {2});
  ASSERT_OK(Infer(session, {{"X", one.view()}, {"Y", two.view()}}));
  pf_tensor x, y;
  ASSERT_OK(Result(pf_session_output(session.get(), "X", &x)));
  ASSERT_OK(Result(pf_session_output(session.get(), "Y", &y)));
  ASSERT_OK_AND_ASSIGN(const Floats sum, Infer(session, {{"X", y}, {"Y", x}}));
  EXPECT_THAT(sum, ElementsAre(4));
}

TEST_P(HostNetTest, OneMessageListsEveryMissingOperator) {
  const Status status =
      Load("op { type: 'Branch' arg { name: 'then' n { op { type: 'In' } } } }",
           "op { type: 'NoSuchFill' output: 'W' }");
  for (const char* type : {"'Branch'", "'In'", "'NoSuchFill'"}) {
    EXPECT_ERROR(status, type);
  }
}

TEST_P(HostNetTest, NamesWhatIsWrong) {
  const std::string net = StrCat("op {", kConv, "}");
  EXPECT_ERROR(Load("op { type: 'Cnov' }", {}), "unknown operator type");
  EXPECT_ERROR(Load("name: 'empty'", {}), "no operators");
  EXPECT_ERROR(Load(net, "op {"), "the init net: the file is truncated");
  ASSERT_OK(Load(net, kInit));
  const Session session = Open();
  auto x = Image();
  pf_tensor y;
  ASSERT_OK(Infer(session, {{"X", x.view()}}));
  EXPECT_ERROR(Result(pf_session_output(session.get(), "Z", &y)),
               "no output 'Z'; it has 'Y'");
  EXPECT_ERROR(Infer(session, {}), "reads 'X'");
  EXPECT_ERROR(Result(pf_session_output(session.get(), "Y", &y)), "failed");
  EXPECT_ERROR(Infer(session, {{"x", x.view()}}), "no input 'x'; it has 'X'");
  EXPECT_ERROR(Infer(session, {{"X", x.view()}, {"X", x.view()}}), "twice");
  HostArray flat(device(), {9});
  EXPECT_ERROR(Infer(session, {{"X", flat.view()}}), "has 1 axes");
  ASSERT_OK_AND_ASSIGN(const Floats again, Infer(session, {{"X", x.view()}}));
  EXPECT_EQ(again, kResult);
}

}  // namespace
}  // namespace portafilter
