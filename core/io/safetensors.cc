#include "core/io/safetensors.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "core/io/file.h"
#include "core/io/file_kind.h"
#include "nlohmann/json.hpp"

namespace portafilter {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr size_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadata = "__metadata__";

// In the order of DataType.
constexpr std::string_view kTypeNames[] = {"F32", "F64", "F16", "BF16",
                                           "I8",  "U8",  "I16", "U16",
                                           "I32", "I64", "BOOL"};

std::optional<std::vector<int64_t>> Sizes(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0) {
      return std::nullopt;
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

// `unclaimed` counts down the bytes of `data`, so that entries that overlap
// cannot make a small file take much memory.
StatusOr<Tensor> ParseEntry(const Json& entry, std::string_view data,
                            size_t& unclaimed) {
  const auto shape = Sizes(entry, "shape");
  const auto offsets = Sizes(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back() || dtype == entry.end() ||
      !dtype->is_string()) {
    return InvalidArgument("expected a dtype, a shape and two data_offsets");
  }
  const auto& name = dtype->get_ref<const std::string&>();
  const auto* type =
      std::find(std::begin(kTypeNames), std::end(kTypeNames), name);
  if (type == std::end(kTypeNames)) {
    return InvalidArgument("the dtype ", name, " is not supported; expected ",
                           StrJoin(kTypeNames, ", "));
  }
  if (offsets->back() > std::ssize(data)) {
    return InvalidArgument("the file is truncated: the data should reach byte ",
                           offsets->back(), ", but ends at ", data.size());
  }
  const std::string_view bytes =
      data.substr(offsets->front(), offsets->back() - offsets->front());
  if (bytes.size() > unclaimed) {
    return InvalidArgument("the tensors' data_offsets overlap");
  }
  unclaimed -= bytes.size();
  return TensorFromBytes(static_cast<DataType>(type - kTypeNames), *shape,
                         bytes);
}

using Entries = std::vector<std::pair<std::string, const Tensor*>>;

// With its length in front, and padded so that the data is aligned.
StatusOr<std::string> HeaderOf(const Entries& entries) {
  Json header = Json::object();
  size_t offset = 0;
  for (const auto& [name, tensor] : entries) {
    if (name == kMetadata) {
      return InvalidArgument("safetensors reserves the name ", kMetadata);
    }
    header[name] = {{"dtype", kTypeNames[static_cast<size_t>(tensor->type())]},
                    {"shape", tensor->shape()},
                    {"data_offsets", {offset, offset + tensor->bytes()}}};
    offset += tensor->bytes();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    return InvalidArgument("a blob's name is not UTF-8, as safetensors needs");
  }
  const uint64_t length = RoundUp(text.size(), kLengthBytes);
  text.resize(length, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
}

}  // namespace

StatusOr<NamedTensors> ParseSafetensors(std::string_view contents) {
  if (!IsSafetensors(contents)) {
    return InvalidArgument("it is not a safetensors file");
  }
  const uint64_t length = LittleEndian(contents.substr(0, kLengthBytes));
  contents.remove_prefix(kLengthBytes);
  if (length > kMaxHeaderBytes) {
    return InvalidArgument("the safetensors header is over the limit of ",
                           FormatBytes(kMaxHeaderBytes));
  }
  if (length > contents.size()) {
    return InvalidArgument("the safetensors header is truncated");
  }
  const Json header = Json::parse(contents.substr(0, length), nullptr,
                                  /*allow_exceptions=*/false);
  if (!header.is_object()) {
    return InvalidArgument("the safetensors header is not valid JSON");
  }
  const std::string_view data = contents.substr(length);
  size_t unclaimed = data.size();
  NamedTensors tensors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == kMetadata) continue;
    StatusOr<Tensor> tensor = ParseEntry(entry, data, unclaimed);
    PF_RETURN_IF_ERROR(tensor.status().WithContext("tensor '", name, "'"));
    tensors.push_back({name, *std::move(tensor)});
  }
  if (unclaimed > 0) {
    return InvalidArgument(unclaimed, " bytes of data belong to no tensor");
  }
  return tensors;
}

Status WriteSafetensors(const std::string& path,
                        const std::map<std::string, const Tensor*>& tensors) {
  StagedFiles file;
  PF_RETURN_IF_ERROR(StageSafetensors(path, tensors, file));
  return file.Commit();
}

Status StageSafetensors(const std::string& path,
                        const std::map<std::string, const Tensor*>& tensors,
                        StagedFiles& files) {
  // The format allows no gaps, so only widest first keeps every one aligned.
  Entries entries(tensors.begin(), tensors.end());
  std::stable_sort(entries.begin(), entries.end(), [](auto& a, auto& b) {
    return SizeOf(a.second->type()) > SizeOf(b.second->type());
  });
  const StatusOr<std::string> header = HeaderOf(entries);
  PF_RETURN_IF_ERROR(header.status().WithContext("cannot write '", path, "'"));
  std::vector<std::string_view> pieces = {*header};
  std::deque<Tensor> copies;
  for (auto [name, tensor] : entries) {
    if (!tensor->defined() || !tensor->device().is_cpu()) {
      PF_ASSIGN_OR_RETURN(copies.emplace_back(), tensor->CopyTo(Device::Cpu()));
      tensor = &copies.back();
    }
    pieces.emplace_back(tensor->data<char>(), tensor->bytes());
  }
  return files.Add(path, pieces);
}

}  // namespace portafilter
