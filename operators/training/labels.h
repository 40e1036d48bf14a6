// The classes that a loss is given, one for each row.
#ifndef PORTAFILTER_OPERATORS_TRAINING_LABELS_H_
#define PORTAFILTER_OPERATORS_TRAINING_LABELS_H_

#include <cstdint>
#include <string_view>

#include "core/operator.h"
#include "core/status.h"

namespace portafilter {

Status CheckElementCount(std::string_view port, const TensorSpec& spec,
                         int64_t count);

Status CheckLabelSpec(const TensorSpec& labels, int64_t rows);

// Waits for the stream, so that a bad label stops a training step before it
// reaches the parameters.
Status CheckLabels(const Context& context, const Tensor& labels,
                   int64_t classes);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_TRAINING_LABELS_H_
