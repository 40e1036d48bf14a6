#include "hosts/c/copy.h"

#include "hosts/c/copy_job.h"

namespace portafilter {
namespace {

StridedIndex IndexOf(const HostTensor& view) {
  StridedIndex index;
  for (size_t axis = view.spec.shape.size(); axis-- > 0;) {
    index.AddOuterAxis(view.spec.shape[axis], view.byte_strides[axis]);
  }
  return index;
}

// Both are packed, or on the context's device.
Status Queue(const Context& context, const HostTensor& from,
             const HostTensor& to) {
  return OnDevice(context.device, [&] {
    if (from.packed && to.packed) {
      return RuntimeOf(context.device)
          .Copy(to.data, from.data, from.end - from.begin, context.stream);
    }
    return RunJob(
        context, StridedCopyJob{{IndexOf(from), IndexOf(to), from.data, to.data,
                                 static_cast<int>(SizeOf(from.spec.type))}});
  });
}

Status CopyAcross(const Context& gpu, const HostTensor& from,
                  const HostTensor& to) {
  if (from.packed && to.packed) {
    PF_RETURN_IF_ERROR(Queue(gpu, from, to));
  } else {
    Tensor packed;
    PF_RETURN_IF_ERROR(CopyInto(
        from, packed, from.packed ? to.device : from.device, gpu.stream));
    PF_RETURN_IF_ERROR(Copy(HostTensor::Of(packed), to, gpu.stream));
  }
  return Synchronize(gpu);
}

}  // namespace

Status Copy(const HostTensor& from, const HostTensor& to, Stream stream) {
  if (from.spec != to.spec) {
    return InvalidArgument("cannot copy ", from.spec, " to ", to.spec);
  }
  if (from.data == nullptr) return OkStatus();
  if (from.device == to.device) return Queue({to.device, stream}, from, to);
  if (!from.device.is_cpu() && !to.device.is_cpu()) {
    return Unsupported("cannot copy from ", from.device, " to ", to.device);
  }
  return CopyAcross({from.device.is_cpu() ? to.device : from.device, stream},
                    from, to);
}

Status CopyInto(const HostTensor& from, Tensor& to, Device device,
                Stream stream) {
  PF_RETURN_IF_ERROR(to.Resize(from.spec.type, from.spec.shape, device));
  return Copy(from, HostTensor::Of(to), stream);
}

}  // namespace portafilter
