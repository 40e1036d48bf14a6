#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/host_allocator.h"
#include "core/net.h"
#include "core/net_analysis.h"
#include "glog/logging.h"
#include "graph/backward.h"
#include "operators/optimize/predictor.h"
#include "proto/net.pb.h"
#include "tests/fuzz/small_allocator.h"
#include "tests/fuzz/targets.h"

namespace portafilter {
namespace {

// Spends a byte on each choice. After the last, each is the first option.
class Chooser {
 public:
  explicit Chooser(std::string_view bytes) : bytes_(bytes) {}

  bool done() const { return bytes_.empty(); }

  size_t Below(size_t count) {
    if (done()) return 0;
    const size_t byte = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    return byte % count;
  }

  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

  int64_t Integer() {
    using Limits = std::numeric_limits<int64_t>;
    if (Below(8) < 7) return Pick<int64_t>({1, 2, 0, 3, 4, -1});
    return Pick<int64_t>({-2, 7, 12, 16, 65536, (1LL << 31) - 1, 1LL << 31,
                          1LL << 32, 1LL << 48, 1LL << 62, Limits::max(),
                          Limits::min()});
  }

  float Real() {
    return Pick<float>({1, 0, 0.5, -1, 3e38, 1e-40, INFINITY, -INFINITY, NAN});
  }

 private:
  std::string_view bytes_;
};

void ChooseValue(Chooser& chooser, ArgType type, Argument& arg) {
  using enum ArgType;
  if (type == kNumber || type == kIntOrString || chooser.Below(32) == 31) {
    type = chooser.Pick({kInt, kFloat, kString, kInts, kFloats});
  }
  switch (type) {
    case kInt:
      return arg.set_i(chooser.Integer());
    case kFloat:
      return arg.set_f(chooser.Real());
    case kString:
      return arg.set_s(chooser.Pick(
          {"NHWC", "NCHW", "relu", "softmax", "silu", "float16", "int32", ""}));
    case kInts:
      for (size_t i = chooser.Below(7); i > 0; --i) {
        arg.add_ints(chooser.Integer());
      }
      return;
    default:
      for (size_t i = chooser.Below(7); i > 0; --i) {
        arg.add_floats(chooser.Real());
      }
  }
}

// The first options make a valid layer, so that most runs get past the checks.
Tensor ChooseTensor(Chooser& chooser, const Port& port) {
  const std::string name = ToLower(port.name);
  const bool is_vector = name == "b" || name == "bias" || name == "scale" ||
                         name.ends_with("mean") || name.ends_with("var") ||
                         name.ends_with("std");
  using enum DataType;
  const DataType type = chooser.Pick({kFloat32, kFloat32, kFloat32, kFloat16,
                                      kFloat64, kInt32, kInt64, kBool});
  Shape shape(chooser.Below(4) < 3 ? (is_vector ? 1 : 4) : chooser.Below(6));
  for (int64_t& size : shape) size = chooser.Pick({2, 2, 2, 2, 1, 3, 4, 0});
  const double value =
      IsFloat(type) ? chooser.Real() : chooser.Pick({0, 1, 2, -1, 1 << 30});
  return *Tensor::FromValues(type, shape,
                             std::vector<double>(NumElements(shape), value));
}

struct Sample {
  Workspace CopyOfInputs() const {
    Workspace copy;
    for (const std::string& blob : inputs.Names()) {
      copy.Set(blob, *(*inputs.Get(blob))->CopyTo(Device::Cpu()));
    }
    return copy;
  }

  NetDef net;
  Workspace inputs;
  std::vector<std::string> blobs;
};

size_t ChooseCount(Chooser& chooser, const std::vector<Port>& ports) {
  size_t least = 0;
  while (least < ports.size() && !ports[least].optional) ++least;
  const size_t more = !ports.empty() && ports.back().repeated ? 2 : 0;
  return least + chooser.Below(ports.size() + more - least + 1);
}

void AddOperator(Chooser& chooser, const Schema& schema, Sample& sample) {
  std::vector<std::string>& blobs = sample.blobs;
  const auto old_or_new = [&] {
    if (!blobs.empty() && chooser.Below(3) == 2) {
      return blobs[blobs.size() - 1 - chooser.Below(blobs.size())];
    }
    return StrCat("b", blobs.size());
  };
  const auto is_new = [&](const std::string& blob) {
    return blob == StrCat("b", blobs.size());
  };
  OperatorDef& op = *sample.net.add_op();
  op.set_type(schema.type);
  const size_t inputs = ChooseCount(chooser, schema.inputs);
  for (size_t i = 0; i < inputs; ++i) {
    const std::string blob = old_or_new();
    op.add_input(blob);
    if (!is_new(blob)) continue;
    blobs.push_back(blob);
    sample.inputs.Set(blob, ChooseTensor(chooser, PortAt(schema.inputs, i)));
  }
  for (size_t i = ChooseCount(chooser, schema.outputs); i > 0; --i) {
    const std::string blob = old_or_new();
    op.add_output(blob);
    if (is_new(blob)) blobs.push_back(blob);
  }
  for (const ArgSpec& spec : schema.args) {
    const size_t choice = chooser.Below(16);
    const bool usual_kernel = spec.name == "kernel" && choice < 12;
    if (!usual_kernel && !spec.required && choice < 14) continue;
    Argument& arg = *op.add_arg();
    arg.set_name(spec.name);
    if (usual_kernel) {
      arg.set_i(2);
    } else {
      ChooseValue(chooser, spec.type, arg);
    }
  }
}

Status RunOnce(const Registry& registry, const NetDef& def, Workspace& blobs) {
  PF_ASSIGN_OR_RETURN(Net net, Net::Create(registry, def, blobs));
  return net.Run();
}

// `results` are those of the net as it is written.
Status RunOptimized(const Registry& registry, const Sample& sample,
                    const OptimizeOptions& passes, const Workspace& results) {
  PF_ASSIGN_OR_RETURN(
      Predictor predictor,
      Predictor::Create(registry, sample.net, sample.CopyOfInputs(),
                        {.passes = passes}));
  PF_RETURN_IF_ERROR(predictor.Run());
  for (const std::string& blob : OutputsOf(sample.net)) {
    PF_ASSIGN_OR_RETURN(const Tensor* actual, predictor.Get(blob));
    PF_ASSIGN_OR_RETURN(const Tensor* expected, results.Get(blob));
    if (actual->type() != expected->type() ||
        actual->shape() != expected->shape()) {
      return InternalError("optimizing changed the type or shape of ", blob);
    }
  }
  return OkStatus();
}

Status RunBackward(const Registry& registry, const Sample& sample) {
  PF_ASSIGN_OR_RETURN(
      const Backward nets,
      BuildBackward(registry, sample.net, sample.inputs.Names()));
  Workspace blobs = sample.CopyOfInputs();
  PF_RETURN_IF_ERROR(RunOnce(registry, nets.forward, blobs));
  for (int i = 0; i < nets.forward.external_output_size(); ++i) {
    PF_ASSIGN_OR_RETURN(const Tensor* output,
                        blobs.Get(nets.forward.external_output(i)));
    PF_ASSIGN_OR_RETURN(Tensor gradient, output->CopyTo(Device::Cpu()));
    blobs.Set(nets.output_gradients[i], std::move(gradient));
  }
  return RunOnce(registry, nets.backward, blobs);
}

}  // namespace

void FuzzNets(const Registry& registry, std::string_view bytes) {
  static const auto* const schemas = new std::vector(registry.Schemas());
  const HostAllocatorScope scope(std::make_shared<SmallAllocator>(), {});
  Chooser chooser(bytes);
  OptimizeOptions passes;
  if (chooser.Below(2) == 1) passes.precision = DataType::kFloat16;
  Sample sample;
  while (!chooser.done() && sample.net.op_size() < 6) {
    AddOperator(chooser, *(*schemas)[chooser.Below(schemas->size())], sample);
  }
  const std::vector<std::string> outputs = OutputsOf(sample.net);
  sample.net.mutable_external_output()->Assign(outputs.begin(), outputs.end());
  if (std::getenv("PORTAFILTER_FUZZ_PRINT") != nullptr) {
    LOG(ERROR) << sample.net.ShortDebugString();
    for (const std::string& blob : sample.inputs.Names()) {
      LOG(ERROR) << blob << ": " << *SpecOf(**sample.inputs.Get(blob), false);
    }
  }

  Workspace results = sample.CopyOfInputs();
  const Status plain = RunOnce(registry, sample.net, results);
  CheckBlamesTheInput(plain);
  if (!plain.ok()) return;
  CheckBlamesTheInput(RunOptimized(registry, sample, passes, results));
  CheckBlamesTheInput(RunBackward(registry, sample));
}

}  // namespace portafilter
