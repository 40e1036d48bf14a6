// Text as editors and shells save it.
#ifndef PORTAFILTER_CORE_IO_TEXT_ENCODING_H_
#define PORTAFILTER_CORE_IO_TEXT_ENCODING_H_

#include <string>
#include <string_view>

#include "core/status.h"

namespace portafilter {

// Whether it has UTF-16's byte-order mark, or starts as ASCII does in UTF-16.
bool IsUtf16(std::string_view contents);

// From UTF-8 or UTF-16 with any line ends, to UTF-8 with line feeds and no
// byte-order mark.
StatusOr<std::string> DecodeText(std::string_view contents);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_TEXT_ENCODING_H_
