#include "tests/support/test_net.h"

#include <utility>

#include "core/gradient.h"
#include "core/net.h"
#include "google/protobuf/text_format.h"
#include "operators/builtin.h"
#include "proto/net.pb.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

std::string ValueText(const std::string& value) {
  if (value.starts_with('[')) {
    const bool real = value.find('.') != std::string::npos;
    return StrCat(real ? "floats: " : "ints: ",
                  StrJoin(StrSplit(value, ':'), ", "));
  }
  if (ParseInt(value)) return "i: " + value;
  if (ParseDouble(value)) return "f: " + value;
  return StrCat("s: '", value, "'");
}

}  // namespace

const Registry& BuiltinRegistry() {
  static const Registry* const registry = [] {
    auto* filled = new Registry;
    EXPECT_OK(RegisterBuiltinOperators(*filled));
    return filled;
  }();
  return *registry;
}

std::string Op(const std::string& type, const std::string& inputs,
               const std::string& outputs, const std::string& args) {
  std::string text = StrCat("op { type: '", type, "'");
  for (const std::string& blob : StrSplit(inputs, ',')) {
    text += StrCat(" input: '", blob, "'");
  }
  for (const std::string& blob : StrSplit(outputs, ',')) {
    text += StrCat(" output: '", blob, "'");
  }
  for (const std::string& arg : StrSplit(args, ' ')) {
    const size_t equals = arg.find('=');
    text += StrCat(" arg { name: '", arg.substr(0, equals), "' ",
                   ValueText(arg.substr(equals + 1)), " }");
  }
  return text + " }\n";
}

NetDef ParseNet(const std::string& text) {
  NetDef def;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &def))
      << text;
  return def;
}

void TestNet::Feed(const std::string& blob, const Shape& shape,
                   const Values& values, DataType type) {
  ASSERT_OK_AND_ASSIGN(Tensor tensor,
                       Tensor::FromValues(type, shape, values, device_));
  workspace_.Set(blob, std::move(tensor));
}

Status TestNet::RunDefinition(const NetDef& def) {
  PF_ASSIGN_OR_RETURN(
      Net net, Net::Create(registry_, def, workspace_, {.device = device_}));
  PF_RETURN_IF_ERROR(net.Run());
  return Synchronize({device_});
}

Status TestNet::Run(const std::string& text) {
  return RunDefinition(ParseNet(text));
}

Status TestNet::RunGradientOf(const std::string& text) {
  NetDef backward;
  PF_RETURN_IF_ERROR(
      AppendGradient(registry_, ParseNet(text).op(0), backward).status());
  return RunDefinition(backward);
}

Values TestNet::Fetch(const std::string& blob) const {
  const auto tensor = workspace_.Get(blob);
  const StatusOr<Values> values =
      tensor.ok() ? (*tensor)->ToValues() : tensor.status();
  EXPECT_OK(values);
  return values.ok() ? *values : Values();
}

Shape TestNet::ShapeOf(const std::string& blob) const {
  const auto tensor = workspace_.Get(blob);
  EXPECT_OK(tensor);
  return tensor.ok() ? (*tensor)->shape() : Shape();
}

}  // namespace portafilter
