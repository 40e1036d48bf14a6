// Tells what a file is from its first bytes, whatever its name.
#ifndef PORTAFILTER_CORE_IO_FILE_KIND_H_
#define PORTAFILTER_CORE_IO_FILE_KIND_H_

#include <string_view>

#include "core/status.h"

namespace portafilter {

bool IsNpy(std::string_view contents);
bool IsSafetensors(std::string_view contents);

// White space does not count.
bool IsControl(unsigned char byte);

// Whether it starts with no control character.
bool IsText(std::string_view contents);

// Names the cause if the file is empty, or is one of those that people get in
// place of a model's file: a Git LFS pointer, a web page, an archive, an image.
Status CheckNotMistaken(std::string_view contents);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_FILE_KIND_H_
