// Runs one of the plugin's operators on PyTorch's tensors.
#ifndef PORTAFILTER_HOSTS_TORCH_PREPARED_H_
#define PORTAFILTER_HOSTS_TORCH_PREPARED_H_

#include <portafilter.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hosts/torch/operand.h"

namespace portafilter::torch {

using DeviceGuard = std::unique_ptr<GuardObject, int32_t (*)(GuardObject*)>;

// PyTorch has its own record of the current device, which the plugin's switch
// does not reach.
DeviceGuard MakeCurrent(pf_device device);

// An operator that only ever sees one set of shapes keeps its plan at hand. The
// inputs' device must be current. Errors are thrown.
class PreparedOperator {
 public:
  PreparedOperator(const std::string& definition,
                   const std::vector<Operand>& inputs);

  // Uses PyTorch's current stream and its allocator. Bit i of `channels_last`
  // says whether output i is an image in that order.
  std::vector<Operand> Run(const std::vector<Operand>& inputs,
                           unsigned channels_last) const;

 private:
  std::unique_ptr<pf_op, decltype(&pf_op_destroy)> op_;
  std::vector<pf_spec> outputs_;
};

// For a definition. Text that would end its quotes is refused.
std::string Quoted(const std::string& text);

// The inputs' shapes and types, and their device.
std::vector<int64_t> FactsOf(const std::vector<Operand>& inputs);

// This thread's operator for the call. `define` gives its OperatorDef as text.
template <typename Call>
const PreparedOperator& FindPrepared(
    Call call, const std::vector<Operand>& inputs,
    std::string (*define)(const Call&, const std::vector<Operand>&)) {
  constexpr size_t kOperatorsPerThread = 4096;
  using Key = std::pair<std::vector<int64_t>, Call>;
  thread_local std::map<Key, PreparedOperator> cache;
  Key key(FactsOf(inputs), std::move(call));
  if (const auto found = cache.find(key); found != cache.end()) {
    return found->second;
  }
  // The plans themselves stay in the plugin's own cache.
  if (cache.size() == kOperatorsPerThread) cache.clear();
  PreparedOperator prepared(define(key.second, inputs), inputs);
  return cache.emplace(std::move(key), std::move(prepared)).first->second;
}

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_PREPARED_H_
