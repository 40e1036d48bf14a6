// Copies between a host's tensors and dense ones.
#ifndef PORTAFILTER_HOSTS_C_COPY_H_
#define PORTAFILTER_HOSTS_C_COPY_H_

#include "core/status.h"
#include "core/tensor.h"
#include "hosts/c/host_tensor.h"

namespace portafilter {

// As pf_copy says.
Status Copy(const HostTensor& from, const HostTensor& to, Stream stream);

// Resizes `to` first.
Status CopyInto(const HostTensor& from, Tensor& to, Device device,
                Stream stream);

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_COPY_H_
