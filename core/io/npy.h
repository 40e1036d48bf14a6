// Reads NumPy's .npy files.
#ifndef PORTAFILTER_CORE_IO_NPY_H_
#define PORTAFILTER_CORE_IO_NPY_H_

#include <string_view>

#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// Versions 1 to 3, of either byte order, in C or Fortran order.
StatusOr<Tensor> ParseNpy(std::string_view contents);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_NPY_H_
