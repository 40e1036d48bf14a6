#include "core/io/net_file.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <utility>

#include "core/io/file.h"
#include "core/io/file_kind.h"
#include "core/io/text_encoding.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/wire_format_lite.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

namespace pb = google::protobuf;

// Both are protobuf's own limits on a binary message.
constexpr size_t kMaxNetBytes = std::numeric_limits<int>::max();
constexpr int kMaxNesting = 100;

Status OnnxError(std::string_view form = "") {
  return InvalidArgument("the file is an ONNX model", form,
                         ", not a Caffe2 net");
}

Status CaffeError(std::string_view kind) {
  return InvalidArgument("the file is a Caffe 1 ", kind,
                         ", not a Caffe2 net; Caffe2's caffe_translator "
                         "converts it");
}

// Where the string literal or comment that starts at `at` ends.
size_t SkipQuoted(std::string_view text, size_t at) {
  const char close = text[at] == '#' ? '\n' : text[at];
  for (++at; at < text.size() && text[at] != close && text[at] != '\n'; ++at) {
    if (close != '\n' && text[at] == '\\') ++at;
  }
  return at;
}

// Gives `cuda_gpu_id` its later name, moving nothing, so that errors still
// point to the right column. Returns how many braces stay open at the end.
int64_t RenameOldFields(std::string& text) {
  constexpr std::string_view kOld = "cuda_gpu_id";
  constexpr std::string_view kNew = "  device_id";
  int64_t open = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '#' || letter == '"' || letter == '\'') {
      at = SkipQuoted(text, at);
    } else if (letter == 'c' && text.compare(at, kOld.size(), kOld) == 0) {
      text.replace(at, kOld.size(), kNew);
    }
    open += (letter == '{') - (letter == '}');
  }
  return open;
}

struct FirstError : pb::io::ErrorCollector {
  void AddError(int at_line, int at_column, const std::string& text) override {
    if (!message.empty()) return;
    line = at_line + 1;
    column = at_column + 1;
    message = text;
  }

  bool IsUnknownNetField(std::string_view field) const {
    return message.ends_with(
        StrCat("NetDef\" has no field named \"", field, "\"."));
  }

  int line = 0;
  int column = 0;
  std::string message;
};

bool ParseTextInto(const std::string& text, pb::Message& message,
                   FirstError& error) {
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  parser.AllowPartialMessage(true);
  return parser.ParseFromString(text, &message);
}

StatusOr<NetDef> ParseText(std::string_view contents) {
  PF_ASSIGN_OR_RETURN(std::string text, DecodeText(contents));
  PF_RETURN_IF_ERROR(CheckNotMistaken(text));
  const int64_t open_braces = RenameOldFields(text);
  FirstError error;
  NetDef net;
  if (ParseTextInto(text, net, error)) return net;

  if (error.IsUnknownNetField("ir_version")) return OnnxError(" in text form");
  for (const char* field : {"layer", "layers", "input_dim", "input_shape"}) {
    // A deploy.prototxt starts with `input`, which alone proves nothing.
    if (error.IsUnknownNetField(field) ||
        (error.IsUnknownNetField("input") &&
         text.find(StrCat("\n", field)) != std::string::npos)) {
      return CaffeError("prototxt");
    }
  }
  text.erase(text.find_last_not_of(" \t\n") + 1);
  const bool ends_early =
      open_braces > 0 &&
      error.line > std::count(text.begin(), text.end(), '\n');
  return InvalidArgument(
      ends_early ? "the file is truncated or lacks a '}': " : "", "line ",
      error.line, ", column ", error.column, ": ",
      error.message.substr(0, 200));
}

// The outermost fields of a binary message of any type.
struct Outline {
  std::set<int> numbers;   // Fields that hold an integer.
  std::set<int> messages;  // Fields that hold a message or a string.
  bool ends_early = false;
};

Outline OutlineOf(std::string_view contents) {
  using Wire = pb::internal::WireFormatLite;
  pb::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(contents.data()),
                              static_cast<int>(contents.size()));
  Outline outline;
  while (const uint32_t tag = in.ReadTag()) {
    const Wire::WireType type = Wire::GetTagWireType(tag);
    const bool is_number = type == Wire::WIRETYPE_VARINT;
    if (!is_number && type != Wire::WIRETYPE_LENGTH_DELIMITED) break;
    (is_number ? outline.numbers : outline.messages)
        .insert(Wire::GetTagFieldNumber(tag));
    if (!Wire::SkipField(&in, tag)) {
      outline.ends_early = true;
      break;
    }
  }
  return outline;
}

StatusOr<NetDef> ParseBinary(std::string_view contents) {
  if (IsNpy(contents) || IsSafetensors(contents)) {
    return InvalidArgument("the file holds tensors, not a net");
  }
  PF_RETURN_IF_ERROR(CheckNotMistaken(contents));
  const Outline outline = OutlineOf(contents);
  // ONNX has ir_version = 1 and graph = 7. Caffe 1 has layer = 100.
  if (outline.numbers.contains(1) && !outline.numbers.contains(2) &&
      outline.messages.contains(7)) {
    return OnnxError();
  }
  if (outline.messages.contains(100)) return CaffeError("model");

  NetDef net;
  if (net.ParsePartialFromArray(contents.data(),
                                static_cast<int>(contents.size())) &&
      (net.op_size() > 0 || net.unknown_fields().empty())) {
    return net;
  }
  if (outline.ends_early && outline.messages.contains(NetDef::kOpFieldNumber)) {
    return InvalidArgument(
        "the file is truncated: it ends within a field, "
        "after ",
        contents.size(), " bytes");
  }
  // Text that was copied from a terminal, say.
  const std::string_view start = contents.substr(0, 4096);
  if (start.find("op {") != std::string_view::npos) {
    const auto* control = std::ranges::find_if(start, IsControl);
    return InvalidArgument("line ",
                           1 + std::count(start.begin(), control, '\n'),
                           " has the control character ", int{*control},
                           ", which a text net may not hold");
  }
  return InvalidArgument("the file is not a Caffe2 net, or is damaged");
}

}  // namespace

StatusOr<NetDef> ParseNetFile(std::string_view contents) {
  return CatchExceptions([&]() -> StatusOr<NetDef> {
    if (contents.size() > kMaxNetBytes) {
      return InvalidArgument("the file is over the limit of ",
                             FormatBytes(kMaxNetBytes));
    }
    PF_ASSIGN_OR_RETURN(NetDef net, IsUtf16(contents) || IsText(contents)
                                        ? ParseText(contents)
                                        : ParseBinary(contents));
    for (int i = 0; i < net.op_size(); ++i) {
      if (net.op(i).type().empty()) {
        return InvalidArgument("operator ", i + 1, " of ", net.op_size(),
                               " has no type");
      }
    }
    return net;
  });
}

StatusOr<NetDef> ReadNetFile(const std::string& path) {
  PF_ASSIGN_OR_RETURN(const std::string contents, ReadFile(path, kMaxNetBytes));
  StatusOr<NetDef> net = ParseNetFile(contents);
  PF_RETURN_IF_ERROR(net.status().WithContext(path));
  return net;
}

StatusOr<OperatorDef> ParseOperatorDef(std::string_view contents) {
  OperatorDef def;
  if (contents.size() > kMaxNetBytes) {
    return InvalidArgument("the OperatorDef is over the limit of ",
                           FormatBytes(kMaxNetBytes));
  }
  if (IsText(contents)) {
    std::string text(contents);
    RenameOldFields(text);
    if (FirstError error; !ParseTextInto(text, def, error)) {
      return InvalidArgument("the OperatorDef, line ", error.line, ", column ",
                             error.column, ": ", error.message.substr(0, 200));
    }
  } else if (!def.ParsePartialFromArray(contents.data(),
                                        static_cast<int>(contents.size()))) {
    return InvalidArgument("the bytes are not an OperatorDef, or are damaged");
  }
  if (def.type().empty()) return InvalidArgument("the OperatorDef has no type");
  return def;
}

}  // namespace portafilter
