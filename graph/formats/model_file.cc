#include "graph/formats/model_file.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/io/file.h"
#include "core/io/net_file.h"
#include "core/io/tensor_proto.h"
#include "core/strings.h"
#include "graph/formats/onnx/import.h"
#include "operators/common/type_numbers.h"

namespace portafilter {
namespace {

constexpr char kWeightsArgument[] = "embedded_weights";
// protobuf's own limit.
constexpr size_t kMaxBytes = std::numeric_limits<int>::max();

Status TakeWeights(Model& model) {
  auto& args = *model.net.mutable_arg();
  const auto list = std::ranges::find(args, kWeightsArgument, &Argument::name);
  if (list == args.end()) return OkStatus();
  for (TensorProto& proto : *list->mutable_tensors()) {
    StatusOr<Tensor> weight = TensorFromProto(proto);
    PF_RETURN_IF_ERROR(
        weight.status().WithContext("weight '", proto.name(), "'"));
    model.weights.Set(proto.name(), *std::move(weight));
    proto = TensorProto();
  }
  args.erase(list);
  return OkStatus();
}

}  // namespace

StatusOr<Model> ParseModel(std::string_view contents, const std::string& path) {
  return CatchExceptions([&]() -> StatusOr<Model> {
    if (contents.size() <= kMaxBytes && IsOnnx(contents)) {
      return ImportOnnx(contents, path);
    }
    Model model;
    PF_ASSIGN_OR_RETURN(model.net, ParseNetFile(contents));
    PF_RETURN_IF_ERROR(TakeWeights(model));
    return model;
  });
}

StatusOr<Model> ReadModel(const std::string& path) {
  PF_ASSIGN_OR_RETURN(const std::string contents, ReadFile(path, kMaxBytes));
  StatusOr<Model> model = ParseModel(contents, path);
  PF_RETURN_IF_ERROR(model.status().WithContext(path));
  return model;
}

StatusOr<std::string> SerializeModel(
    NetDef net, const std::map<std::string, const Tensor*>& weights) {
  size_t bytes = net.ByteSizeLong();
  for (const auto& [name, weight] : weights) bytes += weight->bytes();
  const Status too_large =
      InvalidArgument("one file cannot hold ", FormatBytes(bytes),
                      "; name a second one for the weights");
  if (bytes > kMaxBytes) return too_large;
  if (weights.empty()) return net.SerializePartialAsString();
  Argument& list = *net.add_arg();
  list.set_name(kWeightsArgument);
  for (const auto& [name, weight] : weights) {
    PF_ASSIGN_OR_RETURN(const Tensor host, weight->CopyTo(Device::Cpu()));
    TensorProto& proto = *list.add_tensors();
    proto.set_name(name);
    proto.set_data_type(
        static_cast<TensorProto::DataType>(NumberOf(host.type())));
    proto.mutable_dims()->Assign(host.shape().begin(), host.shape().end());
    proto.mutable_raw_data()->assign(host.data<char>(),
                                     host.data<char>() + host.bytes());
  }
  if (net.ByteSizeLong() > kMaxBytes) return too_large;
  return net.SerializePartialAsString();
}

}  // namespace portafilter
