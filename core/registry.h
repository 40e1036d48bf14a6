// Finds schemas by type, and implementations by type, device and engine.
#ifndef PORTAFILTER_CORE_REGISTRY_H_
#define PORTAFILTER_CORE_REGISTRY_H_

#include <functional>
#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "core/device.h"
#include "core/operator.h"
#include "core/schema.h"
#include "core/status.h"

namespace portafilter {

// Any thread may call it. Entries are never removed, so a schema's address is
// good for the registry's life.
class Registry {
 public:
  struct Created {
    std::unique_ptr<Operator> implementation;
    std::string engine;  // Empty for the default one.
  };

  Registry();

  // A type or alias that is taken is an error.
  Status AddSchema(Schema schema);

  // The type needs its schema first. An empty `engine` is the default one.
  Status AddOperator(std::string_view type, DeviceType device,
                     OperatorFactory factory, std::string_view engine = "");

  // The engines to try after a definition's own: first those of its type, then
  // those set with no type. The latter start as CUDNN on CUDA.
  void SetPreferredEngines(DeviceType device, std::vector<std::string> engines,
                           std::string_view type = "");

  // By type or alias.
  StatusOr<const Schema*> FindSchema(std::string_view type) const;

  // Sorted by type.
  std::vector<const Schema*> Schemas() const;

  // The engines that implement `type` on `device`, sorted.
  std::vector<std::string> Engines(std::string_view type,
                                   DeviceType device) const;

  // Tries the definition's engines, the preferred ones, then the default. An
  // engine is passed over if it is not registered or answers Unsupported.
  StatusOr<Created> Create(const Arguments& args, DeviceType device) const;

 private:
  using Key = std::pair<std::string, DeviceType>;

  // The type that an alias stands for. The mutex must be held.
  std::string Canonical(std::string_view type) const;
  std::vector<std::pair<std::string, OperatorFactory>> FactoriesToTry(
      const OperatorDef& def, DeviceType device) const;

  mutable std::shared_mutex mutex_;
  std::map<std::string, std::shared_ptr<const Schema>, std::less<>> schemas_;
  std::map<Key, std::map<std::string, OperatorFactory>> factories_;
  std::map<Key, std::vector<std::string>> preferences_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_REGISTRY_H_
