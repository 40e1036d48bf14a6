#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "graph/formats/declared_inputs.h"
#include "graph/formats/model_file.h"
#include "operators/optimize/predictor.h"
#include "tests/fuzz/small_allocator.h"
#include "tests/fuzz/targets.h"

namespace portafilter {
namespace {

Status ImportAndRun(const Registry& registry, std::string_view bytes) {
  PF_ASSIGN_OR_RETURN(Model model, ParseModel(bytes));
  PF_ASSIGN_OR_RETURN(const auto declared, ReadDeclaredInputs(model.net));
  PF_ASSIGN_OR_RETURN(
      Predictor predictor,
      Predictor::Create(registry, model.net, std::move(model.weights), {}));
  if (!declared) return OkStatus();
  for (const int64_t symbolic : {2, 3}) {
    for (const auto& [name, type] : *declared) {
      Shape shape = type.shape.value_or(Shape{kUnknownSize});
      std::ranges::replace(shape, kUnknownSize, symbolic);
      PF_ASSIGN_OR_RETURN(Tensor input, Tensor::Create(*type.element, shape));
      std::fill_n(input.mutable_data<char>(), input.bytes(), 0);
      PF_RETURN_IF_ERROR(predictor.Feed(name, input));
    }
    PF_RETURN_IF_ERROR(predictor.Run());
  }
  return OkStatus();
}

}  // namespace

void FuzzOnnx(const Registry& registry, std::string_view bytes) {
  const HostAllocatorScope scope(std::make_shared<SmallAllocator>(), {});
  CheckBlamesTheInput(ImportAndRun(registry, bytes));
}

}  // namespace portafilter
