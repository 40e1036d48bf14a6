// Runs the operators of a NetDef against a workspace.
#ifndef PORTAFILTER_CORE_NET_H_
#define PORTAFILTER_CORE_NET_H_

#include <optional>
#include <vector>

#include "core/device.h"
#include "core/operator_instance.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

class NetDef;

struct NetOptions {
  // Runs every operator here, whatever the net's device options say.
  std::optional<Device> device;
};

// Runs operators in the order listed, whatever the net's `type`. One thread at
// a time may use it. The registry and the workspace must outlive it.
class Net {
 public:
  // Checks the net and makes its operators. Inputs may be fed afterwards.
  static StatusOr<Net> Create(const Registry& registry, NetDef def,
                              Workspace& workspace,
                              const NetOptions& options = {});

  // Stops at the first error. GPU work is queued on `stream`, not waited for.
  Status Run(Stream stream = nullptr);

 private:
  struct Step {
    OperatorInstance instance;
    std::vector<const Tensor*> inputs;
    std::vector<Tensor*> outputs;
  };

  Net() = default;

  std::vector<Step> steps_;
  // External outputs that no operator writes, so that the caller must feed.
  std::vector<std::pair<std::string, const Tensor*>> passed_through_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_NET_H_
