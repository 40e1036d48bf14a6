#include "tools/cli/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "core/io/tensor_file.h"
#include "proto/net.pb.h"
#include "tools/cli/command.h"

namespace portafilter {
namespace {

using Names = std::vector<std::string>;

// "'a', 'b', 'c', 'd' and 7 more".
std::string ListOf(const Names& names) {
  const size_t shown = std::min<size_t>(names.size(), 4);
  return StrCat("'", StrJoin(std::span(names).first(shown), "', '"), "'",
                shown < names.size()
                    ? StrCat(" and ", names.size() - shown, " more")
                    : "");
}

}  // namespace

FileItem ParseFileItem(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || access(text.c_str(), F_OK) == 0) {
    return {.path = text};
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

StatusOr<NamedTensors> ReadFileItem(const char* flag, const FileItem& item) {
  const auto& [name, path] = item;
  PF_ASSIGN_OR_RETURN(NamedTensors tensors, ReadTensorFile(path));
  if (name && tensors.size() != 1) {
    return InvalidArgument(path, " holds ", tensors.size(),
                           " tensors, but NAME=FILE needs exactly one");
  }
  if (name) tensors[0].name = *name;
  for (const NamedTensor& read : tensors) {
    if (read.name.empty()) {
      return InvalidArgument(path, " does not name its blob; write ", flag,
                             " NAME=", path);
    }
  }
  return tensors;
}

StatusOr<std::set<std::string>> FeedFiles(const char* flag,
                                          const std::string& list,
                                          const NetInputs& inputs,
                                          Device device, Workspace& workspace) {
  std::set<std::string> read(inputs.required.begin(), inputs.required.end());
  read.insert(inputs.optional.begin(), inputs.optional.end());
  std::set<std::string> fed;
  for (const std::string& item : StrSplit(list, ',')) {
    PF_ASSIGN_OR_RETURN(NamedTensors tensors,
                        ReadFileItem(flag, ParseFileItem(item)));
    Names unread;
    for (auto& [name, tensor] : tensors) {
      if (!fed.insert(name).second) {
        return InvalidArgument(flag, " gives the blob '", name, "' twice");
      }
      if (!read.contains(name)) unread.push_back(name);
      if (!device.is_cpu()) {
        PF_ASSIGN_OR_RETURN(tensor, tensor.CopyTo(device));
      }
      workspace.Set(name, std::move(tensor));
    }
    if (unread.empty()) continue;
    // A checkpoint may hold more than one net needs. But with nothing read, the
    // net would quietly run on the init net's placeholder.
    const std::string message =
        StrCat(flag, " ", item, ": ", DescribeUnread(unread, inputs));
    if (unread.size() == tensors.size()) return InvalidArgument(message);
    Notice(message);
  }
  std::erase_if(fed, [&](auto& name) { return !read.contains(name); });
  return fed;
}

std::string DescribeUnread(const Names& unread, const NetInputs& inputs) {
  std::string message = StrCat("the net never reads ", ListOf(unread));
  if (const auto nearest = NearestName(unread[0], inputs.required)) {
    return StrCat(message, "; did you mean '", *nearest, "'?");
  }
  if (inputs.required.empty()) return message + "; it has no inputs";
  return StrCat(message, "; its inputs are ", ListOf(inputs.required));
}

Status CheckNoneMissing(const NetInputs& inputs, const Workspace& workspace) {
  Names missing;
  for (const std::string& blob : inputs.required) {
    if (!workspace.Has(blob)) missing.push_back(blob);
  }
  if (missing.empty()) return OkStatus();
  return NotFound("the net reads ", ListOf(missing),
                  ", which neither --input, --weights nor --init_net provides");
}

std::string FindPlaceholder(const NetDef& net, const NetInputs& inputs,
                            const Workspace& workspace,
                            const std::set<std::string>& fed) {
  for (const OperatorDef& op : net.op()) {
    if (op.input().empty()) continue;
    const std::string& blob = op.input(0);
    // Get would search all names for a hint, each time that it fails.
    if (!workspace.Has(blob)) continue;
    const Tensor& tensor = **workspace.Get(blob);
    if (tensor.size() <= 1 && tensor.shape().size() <= 1 &&
        !fed.contains(blob) && std::ranges::count(inputs.required, blob) > 0) {
      return blob;
    }
  }
  return "";
}

std::string TypeAdvice(const NetInputs& inputs, const Workspace& workspace) {
  std::string first;
  DataType first_type{};
  for (const std::string& blob : inputs.required) {
    if (!workspace.Has(blob)) continue;
    const DataType type = (*workspace.Get(blob))->type();
    // Wider integers are labels and sizes, but bytes are likely an image.
    if (!IsFloat(type) && type != DataType::kUint8) continue;
    if (first.empty()) {
      first = blob;
      first_type = type;
    } else if (type != first_type) {
      return StrCat("'", first, "' is ", first_type, ", but '", blob, "' is ",
                    type,
                    ". Inputs are not converted: save them in one type, "
                    "as with NumPy's astype('",
                    type, "')");
    }
  }
  return "";
}

}  // namespace portafilter
