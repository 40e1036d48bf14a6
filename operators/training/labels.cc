#include "operators/training/labels.h"

#include <vector>

namespace portafilter {

Status CheckElementCount(std::string_view port, const TensorSpec& spec,
                         int64_t count) {
  if (NumElements(spec.shape) == count) return OkStatus();
  return InvalidArgument(port, " has shape ", ShapeToString(spec.shape),
                         "; expected an element count of ", count);
}

Status CheckLabelSpec(const TensorSpec& labels, int64_t rows) {
  if (labels.type != DataType::kInt32) {
    return InvalidArgument("labels is ", labels.type, "; expected int32");
  }
  return CheckElementCount("labels", labels, rows);
}

Status CheckLabels(const Context& context, const Tensor& labels,
                   int64_t classes) {
  if (labels.size() == 0) return OkStatus();
  std::vector<int32_t> values(labels.size());
  PF_RETURN_IF_ERROR(
      RuntimeOf(context.device)
          .Copy(values.data(), labels.data(), labels.bytes(), context.stream));
  PF_RETURN_IF_ERROR(Synchronize(context));
  for (size_t row = 0; row < values.size(); ++row) {
    if (values[row] < 0 || values[row] >= classes) {
      return InvalidArgument("the label of row ", row, " is ", values[row],
                             ", but there are ", classes, " classes");
    }
  }
  return OkStatus();
}

}  // namespace portafilter
