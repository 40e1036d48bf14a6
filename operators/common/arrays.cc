#include "operators/common/arrays.h"

#include <algorithm>

#include "operators/common/array_jobs.h"

namespace portafilter {

Status CopyTensor(const Context& context, const Tensor& from, Tensor& to) {
  if (from.data() == to.data() || from.size() == 0) return OkStatus();
  return RuntimeOf(context.device)
      .Copy(to.mutable_data(), from.data(), from.bytes(), context.stream);
}

Status CopyRows(const Context& context, void* to, int64_t to_pitch,
                const void* from, int64_t from_pitch, int64_t rows,
                int64_t width) {
  return RunJob(context,
                CopyRowsJob{to, to_pitch, from, from_pitch, rows, width});
}

DataType AccumulatorType(DataType type) {
  return type == DataType::kFloat64 ? type : DataType::kFloat32;
}

Status SumAxes(const Context& context, const Tensor& input, const Shape& shape,
               const Shape& kept_shape, Tensor& scratch, Tensor& output) {
  if (output.size() == 0) return OkStatus();
  if (output.size() == input.size()) return CopyTensor(context, input, output);
  SumAxesJob job = {.type = input.type(),
                    .input = input.data(),
                    .output = output.mutable_data()};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    (kept_shape[axis] == 1 ? job.summed : job.kept)
        .AddOuterAxis(shape[axis], stride);
    stride *= shape[axis];
  }
  job.parts = CountParts(output.size(), job.summed.count());
  if (job.parts > 1) {
    PF_RETURN_IF_ERROR(scratch.Resize(
        AccumulatorType(job.type), {job.parts, output.size()}, context.device));
    job.partial = scratch.mutable_data();
  }
  return RunJob(context, job);
}

}  // namespace portafilter
