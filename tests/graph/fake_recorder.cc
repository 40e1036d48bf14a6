#include "tests/graph/fake_recorder.h"

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

// What a stream other than null points to.
using Tape = std::vector<std::function<Status()>>;

// The memory and shapes that some tensors have now.
class FrozenViews {
 public:
  template <typename Tensors>
  explicit FrozenViews(const Tensors& tensors) {
    views_.reserve(tensors.size());
    for (const Tensor* tensor : tensors) {
      pointers.push_back(&views_.emplace_back(
          *Tensor::Borrow(const_cast<void*>(tensor->data()), tensor->type(),
                          tensor->shape(), tensor->device())));
    }
  }

  std::vector<Tensor*> pointers;

 private:
  std::vector<Tensor> views_;
};

class QueuedOperator final : public Operator {
 public:
  explicit QueuedOperator(std::unique_ptr<Operator> inner)
      : inner_(std::move(inner)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& outputs) override {
    return inner_->Prepare(inputs, outputs);
  }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    if (context.stream == nullptr) return inner_->Run(context, inputs, outputs);
    reinterpret_cast<Tape*>(context.stream)
        ->push_back([this, read = std::make_shared<FrozenViews>(inputs),
                     written = std::make_shared<FrozenViews>(outputs)] {
          return inner_->Run({}, read->pointers, written->pointers);
        });
    return OkStatus();
  }

 private:
  std::unique_ptr<Operator> inner_;
};

}  // namespace

FakeRecorder::FakeRecorder() {
  const auto factory =
      [this](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
    ++operators_made;
    PF_ASSIGN_OR_RETURN(Registry::Created real,
                        BuiltinRegistry().Create(args, DeviceType::kCpu));
    return std::make_unique<QueuedOperator>(std::move(real.implementation));
  };
  for (const Schema* schema : BuiltinRegistry().Schemas()) {
    EXPECT_OK(registry_.AddSchema(*schema));
    EXPECT_OK(registry_.AddOperator(schema->type, DeviceType::kCpu, factory));
  }
}

Recorder FakeRecorder::recorder(bool in_first_run) {
  const auto record = [this](const QueueWork& work) -> StatusOr<QueueWork> {
    ++recordings;
    if (refuses) return InternalError("the capture failed");
    Tape tape;
    PF_RETURN_IF_ERROR(work(reinterpret_cast<Stream>(&tape)));
    return QueueWork([tape](Stream) {
      for (const auto& work : tape) PF_RETURN_IF_ERROR(work());
      return OkStatus();
    });
  };
  return {record, [](Stream stream) { return stream != nullptr; },
          in_first_run};
}

}  // namespace portafilter
