#include "graph/formats/declared_inputs.h"

#include <algorithm>

#include "core/strings.h"
#include "operators/common/type_numbers.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

constexpr char kArgument[] = "declared_inputs";
// As the only size.
constexpr int64_t kUnknownRank = -2;

StatusOr<ValueType> TypeOf(const TensorProto& input) {
  const auto* const row = std::ranges::find(kTypeNumbers, input.data_type(),
                                            &std::pair<int, DataType>::first);
  if (row == std::end(kTypeNumbers)) {
    return InvalidArgument("its type must be one of ", ListTypeNumbers());
  }
  const Shape shape(input.dims().begin(), input.dims().end());
  if (shape == Shape{kUnknownRank}) return ValueType{row->second};
  Shape least = shape;
  std::ranges::replace(least, kUnknownSize, 1);
  PF_RETURN_IF_ERROR(CheckShape(least));
  return ValueType{row->second, shape};
}

}  // namespace

StatusOr<std::optional<DeclaredInputs>> ReadDeclaredInputs(const NetDef& net) {
  const auto list = std::ranges::find(net.arg(), kArgument, &Argument::name);
  if (list == net.arg().end()) return std::nullopt;
  DeclaredInputs inputs;
  for (const TensorProto& input : list->tensors()) {
    const StatusOr<ValueType> type = TypeOf(input);
    PF_RETURN_IF_ERROR(
        type.status().WithContext("the declared input '", input.name(), "'"));
    inputs[input.name()] = *type;
  }
  return inputs;
}

void DeclareInputs(const DeclaredInputs& inputs, NetDef& net) {
  const auto old =
      std::ranges::find(*net.mutable_arg(), kArgument, &Argument::name);
  Argument& list = old == net.mutable_arg()->end() ? *net.add_arg() : *old;
  list.Clear();
  list.set_name(kArgument);
  for (const auto& [name, type] : inputs) {
    TensorProto& input = *list.add_tensors();
    input.set_name(name);
    input.set_data_type(
        static_cast<TensorProto::DataType>(NumberOf(*type.element)));
    const Shape shape = type.shape.value_or(Shape{kUnknownRank});
    input.mutable_dims()->Assign(shape.begin(), shape.end());
  }
}

}  // namespace portafilter
