#include <string>

#include "core/argument_overrides.h"
#include "core/io/net_file.h"
#include "core/io/tensor_file.h"
#include "core/io/text_encoding.h"
#include "core/net.h"
#include "glog/logging.h"
#include "proto/net.pb.h"
#include "tests/fuzz/targets.h"
#include "tools/bench/conv_task.h"

namespace portafilter {

void CheckBlamesTheInput(const Status& status) {
  CHECK(status.code() != StatusCode::kInternal) << status;
}

void FuzzNetFile(const Registry& registry, std::string_view bytes) {
  CheckBlamesTheInput(ParseOperatorDef(bytes).status());
  const StatusOr<NetDef> net = ParseNetFile(bytes);
  CheckBlamesTheInput(net.status());
  if (!net.ok()) return;
  Workspace workspace;
  CheckBlamesTheInput(Net::Create(registry, *net, workspace).status());
}

void FuzzTensorFile(const Registry& /*registry*/, std::string_view bytes) {
  const StatusOr<NamedTensors> tensors = ParseTensorFile(bytes);
  CheckBlamesTheInput(tensors.status());
  if (!tensors.ok()) return;
  size_t elements = 0;
  for (const NamedTensor& named : *tensors) {
    elements += named.tensor.ToValues()->size();
  }
  CHECK_LE(elements, bytes.size()) << "a small file took much memory";
}

void FuzzText(const Registry& registry, std::string_view bytes) {
  if (const auto problem = ParseProblem(bytes); problem.ok()) {
    const std::string printed = ToString(*problem);
    const auto again = ParseProblem(printed);
    CHECK(again.ok() && ToString(*again) == printed) << printed;
  }
  if (const auto text = DecodeText(bytes); text.ok()) {
    CheckBlamesTheInput(TasksOfLayers(registry, *text, "", "").status());
  }
  NetDef net;
  net.add_op()->set_type("Conv");
  CheckBlamesTheInput(OverrideArguments(registry, bytes, net));
}

}  // namespace portafilter
