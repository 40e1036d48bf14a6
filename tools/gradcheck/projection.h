// A net as a scalar function of its inputs: a weighted sum of its outputs.
#ifndef PORTAFILTER_TOOLS_GRADCHECK_PROJECTION_H_
#define PORTAFILTER_TOOLS_GRADCHECK_PROJECTION_H_

#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/net.h"
#include "core/registry.h"
#include "core/status.h"
#include "core/workspace.h"
#include "proto/net.pb.h"

namespace portafilter {

// In [0, 1), and the same with any standard library.
inline double UnitRandom(std::mt19937_64& random) {
  return static_cast<double>(random() >> 11) * 0x1p-53;
}

// Holds its own copies of the blobs, with every float one in the same type.
class Projection {
 public:
  using Values = std::vector<double>;

  // How far the sum has moved since Start.
  struct Change {
    double amount = 0;
    double noise = 0;  // What rounding may have added.
  };

  Projection(const Registry& registry, Device device, DataType type)
      : registry_(registry), device_(device), type_(type) {}

  // Runs the net forwards and backwards near `inputs`. Call it once, first.
  Status Start(const NetDef& net, const Workspace& inputs,
               std::mt19937_64& random);

  DataType type() const { return type_; }
  // The float blobs that the net reads or fills, in order of first use.
  const std::vector<std::string>& variables() const { return variables_; }
  // The elements of all the blobs: a measure of what one run costs.
  int64_t CountElements() const;

  const Tensor& Blob(const std::string& name);
  // Null if no gradient reaches the variable.
  const Tensor* GradientOf(const std::string& variable);

  // The part of the net that a change to the variable affects.
  StatusOr<Net> Downstream(const std::string& variable);
  // Sets the variable, and reruns that part.
  StatusOr<Change> Move(const std::string& variable, const Values& values,
                        Net& downstream);

 private:
  struct Output {
    std::string blob;
    Values weights;
    Values start;
  };

  Status Run(NetDef def, Workspace& workspace) const;
  Status Set(const std::string& blob, const Shape& shape, const Values& values);
  Status Adopt(const std::string& blob, const Tensor& tensor,
               std::mt19937_64& random);
  Status RunForward(const NetDef& net, const Workspace& inputs,
                    std::mt19937_64& random);
  Status RunBackward(std::mt19937_64& random);

  const Registry& registry_;
  Device device_;
  DataType type_;
  Workspace workspace_;
  NetDef forward_;  // It overwrites nothing, and has no fills.
  std::vector<std::string> variables_;
  std::vector<Output> outputs_;
  std::map<std::string, std::string> gradients_;
};

double RootMeanSquare(const Projection::Values& values);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_GRADCHECK_PROJECTION_H_
