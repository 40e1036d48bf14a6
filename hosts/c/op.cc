// The functions that take an OperatorDef: pf_op and pf_gradient.
#include "core/gradient.h"
#include "core/io/net_file.h"
#include "hosts/c/boundary.h"
#include "hosts/c/hosted_operator.h"
#include "proto/net.pb.h"

struct pf_op {
  portafilter::HostedOperator hosted;
  portafilter::CStrings inputs;
  portafilter::CStrings outputs;
  pf_op_info info;
};

namespace portafilter {
namespace {

StatusOr<OperatorDef> Parse(pf_bytes operator_def) {
  PF_ASSIGN_OR_RETURN(const std::string_view bytes,
                      BytesOf("operator_def", operator_def));
  return ParseOperatorDef(bytes);
}

StatusOr<std::unique_ptr<pf_op>> CreateOp(pf_runtime* runtime,
                                          pf_bytes operator_def,
                                          pf_device where) {
  PF_RETURN_IF_ERROR(NotNull({{"runtime", runtime}}));
  PF_ASSIGN_OR_RETURN(const Device device, DeviceOf(where));
  PF_ASSIGN_OR_RETURN(OperatorDef parsed, Parse(operator_def));
  const auto def = std::make_shared<const OperatorDef>(std::move(parsed));
  PF_ASSIGN_OR_RETURN(HostedOperator hosted,
                      HostedOperator::Create(runtime->shared, def, device));
  std::unique_ptr<pf_op> op(new pf_op{std::move(hosted), CStrings(def->input()),
                                      CStrings(def->output())});
  op->info = {sizeof(pf_op_info), def->type().c_str(), op->inputs.data(),
              op->inputs.size(),  op->outputs.data(),  op->outputs.size()};
  return op;
}

// Calls `body` with the inputs as a span.
template <typename Body>
pf_error* GuardOp(pf_op* op, const pf_tensor* inputs, size_t count,
                  const Body& body) {
  return Guard([&] {
    PF_RETURN_IF_ERROR(NotNull({{"op", op}}));
    PF_ASSIGN_OR_RETURN(const auto given, SpanOf("inputs", inputs, count));
    return body(given);
  });
}

struct Gradient : pf_gradient {
  std::vector<std::string> serialized;
  std::vector<pf_bytes> defs;
  CStrings blobs;
};

StatusOr<std::unique_ptr<Gradient>> CreateGradient(
    const pf_runtime* runtime, pf_bytes operator_def,
    const char* const* output_gradients, size_t output_count) {
  PF_RETURN_IF_ERROR(NotNull({{"runtime", runtime}}));
  PF_ASSIGN_OR_RETURN(const OperatorDef def, Parse(operator_def));
  const auto with_suffix = [](const auto& blobs) {
    std::vector<std::string> names(blobs.begin(), blobs.end());
    for (std::string& name : names) name += "_grad";
    return names;
  };
  std::vector<std::string> flowing_in = with_suffix(def.output());
  if (output_gradients != nullptr) {
    flowing_in.resize(output_count);
    std::transform(output_gradients, output_gradients + output_count,
                   flowing_in.begin(), OrEmpty);
  }
  NetDef net;
  PF_ASSIGN_OR_RETURN(const std::vector<std::string> blobs,
                      AppendGradient(runtime->shared->registry, def, flowing_in,
                                     with_suffix(def.input()), net));

  auto gradient = std::make_unique<Gradient>();
  gradient->blobs = CStrings(blobs);
  for (const OperatorDef& op : net.op()) {
    gradient->serialized.push_back(op.SerializePartialAsString());
  }
  for (const std::string& bytes : gradient->serialized) {
    gradient->defs.push_back({bytes.data(), bytes.size()});
  }
  static_cast<pf_gradient&>(*gradient) = {
      sizeof(pf_gradient), gradient->defs.data(), gradient->defs.size(),
      gradient->blobs.data(), gradient->blobs.size()};
  return gradient;
}

}  // namespace
}  // namespace portafilter

namespace pf = portafilter;

pf_error* pf_op_create(pf_runtime* runtime, pf_bytes operator_def,
                       pf_device device, pf_op** op) {
  return pf::GuardCreate(
      op, [&] { return pf::CreateOp(runtime, operator_def, device); });
}

void pf_op_destroy(pf_op* op) { delete op; }

const pf_op_info* pf_op_describe(const pf_op* op) {
  return op == nullptr ? nullptr : &op->info;
}

pf_error* pf_op_infer(pf_op* op, const pf_tensor* inputs, size_t input_count,
                      pf_spec* outputs, size_t output_count, void* stream) {
  return pf::GuardOp(op, inputs, input_count, [&](auto given) {
    PF_ASSIGN_OR_RETURN(const auto specs,
                        pf::SpanOf("outputs", outputs, output_count));
    return op->hosted.Infer(given, specs, stream);
  });
}

pf_error* pf_op_prepare(pf_op* op, const pf_tensor* inputs, size_t input_count,
                        void* stream) {
  return pf::GuardOp(op, inputs, input_count, [&](auto given) {
    return op->hosted.Prepare(given, stream);
  });
}

pf_error* pf_op_run(pf_op* op, const pf_tensor* inputs, size_t input_count,
                    const pf_tensor* outputs, size_t output_count,
                    void* stream) {
  return pf::GuardOp(op, inputs, input_count, [&](auto given) {
    PF_ASSIGN_OR_RETURN(const auto results,
                        pf::SpanOf("outputs", outputs, output_count));
    return op->hosted.Run(given, results, stream);
  });
}

pf_error* pf_gradient_create(const pf_runtime* runtime, pf_bytes operator_def,
                             const char* const* output_gradients,
                             size_t output_count,
                             const pf_gradient** gradient) {
  return pf::GuardCreate(gradient, [&] {
    return pf::CreateGradient(runtime, operator_def, output_gradients,
                              output_count);
  });
}

void pf_gradient_destroy(const pf_gradient* gradient) {
  delete static_cast<const pf::Gradient*>(gradient);
}
