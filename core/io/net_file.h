// Reads Caffe2 net files, binary or text. The content tells which.
#ifndef PORTAFILTER_CORE_IO_NET_FILE_H_
#define PORTAFILTER_CORE_IO_NET_FILE_H_

#include <string>
#include <string_view>

#include "core/status.h"

namespace portafilter {

class NetDef;
class OperatorDef;

// An error says what else the file is, if that can be told, and where a text
// net goes wrong. Callers include proto/net.pb.h.
StatusOr<NetDef> ParseNetFile(std::string_view contents);

// Likewise, and an error names the file.
StatusOr<NetDef> ReadNetFile(const std::string& path);

// One operator on its own, binary or text.
StatusOr<OperatorDef> ParseOperatorDef(std::string_view contents);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_NET_FILE_H_
