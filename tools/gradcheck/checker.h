// Checks a net's analytic gradients against numerical ones.
#ifndef PORTAFILTER_TOOLS_GRADCHECK_CHECKER_H_
#define PORTAFILTER_TOOLS_GRADCHECK_CHECKER_H_

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"

namespace portafilter {

class NetDef;

struct BlobCheck {
  enum Verdict { kPassed, kFailed, kSkipped };

  std::string blob;
  Verdict verdict = kPassed;
  std::string detail;
};

// "W: ok, error 2e-10...".
std::ostream& operator<<(std::ostream& out, const BlobCheck& check);

struct GradientCheckOptions {
  Device device;
  uint64_t seed = 1;
  // Optional. Called for each blob as soon as it is done.
  std::function<void(const BlobCheck&)> report;
};

// Checks the gradient of a random projection of the net's external outputs, for
// each float blob that the net reads from `inputs` or fills itself. It works on
// copies, in float64 if the net allows and else in float32, and moves them
// slightly, off any kink or tie.
//
// A mismatch is an error that names the blobs. So is checking no blob at all.
Status CheckGradients(const Registry& registry, const NetDef& net,
                      const Workspace& inputs,
                      const GradientCheckOptions& options = {});

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_GRADCHECK_CHECKER_H_
