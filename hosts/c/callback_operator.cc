// Operators that a host implements through callbacks.
#include <functional>
#include <list>
#include <utility>

#include "hosts/c/boundary.h"
#include "hosts/c/host_tensor.h"
#include "hosts/c/runtime.h"

struct pf_args {
  const portafilter::Arguments& values;
  // What pf_args_string has returned.
  mutable std::list<std::string> strings;
};

namespace portafilter {
namespace {

class CallbackOperator final : public Operator {
 public:
  static StatusOr<std::unique_ptr<Operator>> Create(
      const pf_op_callbacks& callbacks, const Arguments& args) {
    auto op = std::make_unique<CallbackOperator>(callbacks, args);
    if (callbacks.create != nullptr) {
      const pf_args view = {args};
      PF_RETURN_IF_ERROR(
          FromError(callbacks.create(callbacks.user_data, &view, &op->state_)));
    }
    op->created_ = true;
    return op;
  }

  CallbackOperator(const pf_op_callbacks& callbacks, Arguments args)
      : callbacks_(callbacks), args_(std::move(args)) {}

  ~CallbackOperator() override {
    if (created_ && callbacks_.destroy != nullptr) {
      callbacks_.destroy(callbacks_.user_data, state_);
    }
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    tensors_.clear();
    for (const Tensor* input : inputs) tensors_.push_back(ToC(*input));
    for (const Tensor* output : outputs) tensors_.push_back(ToC(*output));
    const pf_args view = {args_};
    return FromError(callbacks_.run(
        callbacks_.user_data, state_, &view, tensors_.data(), inputs.size(),
        tensors_.data() + inputs.size(), outputs.size(), context.stream));
  }

 private:
  pf_op_callbacks callbacks_;
  Arguments args_;
  bool created_ = false;
  void* state_ = nullptr;
  std::vector<pf_tensor> tensors_;
};

StatusOr<TensorSpecs> Infer(const pf_op_callbacks& callbacks,
                            const Arguments& args, const TensorSpecs& inputs) {
  std::vector<pf_tensor> tensors;
  tensors.reserve(inputs.size());
  for (const TensorSpec& input : inputs) {
    tensors.push_back(ToC(input, Device::Cpu()));
  }
  std::vector<pf_spec> described(args.num_outputs());
  const pf_args view = {args};
  PF_RETURN_IF_ERROR(FromError(
      callbacks.infer(callbacks.user_data, &view, tensors.data(),
                      tensors.size(), described.data(), described.size())));
  TensorSpecs outputs;
  for (const pf_spec& output : described) {
    StatusOr<TensorSpec> spec = SpecOf(output);
    PF_RETURN_IF_ERROR(spec.status().WithContext("the infer callback's output ",
                                                 outputs.size()));
    outputs.push_back(*std::move(spec));
  }
  return outputs;
}

Status Register(pf_runtime* runtime, const pf_schema* given_schema,
                const pf_op_callbacks* given_callbacks) {
  PF_RETURN_IF_ERROR(NotNull({{"runtime", runtime},
                              {"schema", given_schema},
                              {"callbacks", given_callbacks}}));
  PF_ASSIGN_OR_RETURN(const pf_schema described,
                      ReadVersioned("pf_schema", given_schema));
  PF_ASSIGN_OR_RETURN(const pf_op_callbacks callbacks,
                      ReadVersioned("pf_op_callbacks", given_callbacks));
  if (callbacks.infer == nullptr || callbacks.run == nullptr) {
    return InvalidArgument("an operator needs both infer and run");
  }
  if (described.flags == 0 ||
      (described.flags & ~(PF_SCHEMA_CPU | PF_SCHEMA_CUDA)) != 0) {
    return InvalidArgument(
        "the schema's flags must be PF_SCHEMA_CPU, PF_SCHEMA_CUDA or both");
  }
  PF_ASSIGN_OR_RETURN(Schema schema, SchemaOf(described));
  schema.infer = std::bind_front(Infer, callbacks);

  Registry& registry = runtime->shared->registry;
  PF_RETURN_IF_ERROR(registry.AddSchema(std::move(schema)));
  for (const auto& [flag, device] : {std::pair(PF_SCHEMA_CPU, DeviceType::kCpu),
                                     {PF_SCHEMA_CUDA, DeviceType::kCuda}}) {
    if ((described.flags & flag) == 0) continue;
    PF_RETURN_IF_ERROR(registry.AddOperator(
        described.type, device,
        std::bind_front(CallbackOperator::Create, callbacks)));
  }
  PF_ASSIGN_OR_RETURN(const Schema* added, registry.FindSchema(described.type));
  runtime->shared->schemas.Add(*added, registry);
  return OkStatus();
}

template <typename T>
const T* Expose(std::span<const T> items, size_t* count) {
  if (count != nullptr) *count = items.size();
  return items.data();
}

}  // namespace
}  // namespace portafilter

namespace pf = portafilter;

pf_error* pf_op_register(pf_runtime* runtime, const pf_schema* schema,
                         const pf_op_callbacks* callbacks) {
  return pf::Guard([&] { return pf::Register(runtime, schema, callbacks); });
}

int32_t pf_args_has(const pf_args* args, const char* name) {
  return args != nullptr && args->values.Has(pf::OrEmpty(name)) ? 1 : 0;
}

int64_t pf_args_int(const pf_args* args, const char* name) {
  return args == nullptr ? 0 : args->values.Int(pf::OrEmpty(name));
}

double pf_args_float(const pf_args* args, const char* name) {
  return args == nullptr ? 0 : args->values.Float(pf::OrEmpty(name));
}

const char* pf_args_string(const pf_args* args, const char* name,
                           size_t* size) {
  if (args == nullptr) return pf::Expose<char>(std::string_view(""), size);
  try {
    return pf::Expose<char>(
        args->strings.emplace_back(args->values.String(pf::OrEmpty(name))),
        size);
  } catch (const std::bad_alloc&) {
    return pf::Expose<char>({}, size);
  }
}

const int64_t* pf_args_ints(const pf_args* args, const char* name,
                            size_t* count) {
  if (args == nullptr) return pf::Expose<int64_t>({}, count);
  return pf::Expose(args->values.Ints(pf::OrEmpty(name)), count);
}

const float* pf_args_floats(const pf_args* args, const char* name,
                            size_t* count) {
  if (args == nullptr) return pf::Expose<float>({}, count);
  return pf::Expose(args->values.Floats(pf::OrEmpty(name)), count);
}
