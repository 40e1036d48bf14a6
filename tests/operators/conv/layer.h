// A convolution operator with its tensors' shapes, worked out from Caffe2's
// formulas and not by the code under test.
#ifndef PORTAFILTER_TESTS_OPERATORS_CONV_LAYER_H_
#define PORTAFILTER_TESTS_OPERATORS_CONV_LAYER_H_

#include <string>

#include "core/device.h"
#include "core/shape.h"
#include "operators/conv/policy.h"
#include "operators/conv/problem.h"
#include "tests/support/conv_reference.h"

namespace portafilter {

struct Layer {
  std::string type() const { return transposed ? "ConvTranspose" : "Conv"; }
  Shape InputShape() const;
  Shape FilterShape() const;
  Shape OutputShape() const;
  int64_t output_channels() const {
    return transposed ? geometry.channels : geometry.filters;
  }

  // With a bias, and with all three gradients.
  ConvProblem Forward() const;
  ConvProblem Backward() const;

  bool transposed = false;
  int rank = 2;
  bool batched = true;
  DataType data_type = DataType::kFloat32;
  Order order = Order::kNchw;
  ConvGeometry geometry;
  std::string args;  // In the short form of Op().
};

// Any stride, dilation, pads and adj. `scale` multiplies the channels.
Layer RandomLayer(Random& random, bool transposed, int rank, Order order,
                  int groups, DataType type, int scale = 1);
Layer RandomLayer(Random& random);

// Its forward or some of its backward, with any options.
ConvProblem RandomPartOf(const Layer& layer, Random& random);

// 2D, with a square kernel and stride 1, padded to keep the size.
Layer SquareLayer(bool transposed, int64_t batch, int64_t channels,
                  int64_t size, int64_t kernel,
                  DataType type = DataType::kFloat32,
                  Order order = Order::kNchw);

struct LayerRun {
  Status status;
  Values out, dw, db;
};

// Runs `problem`, which is some part of the layer's forward or backward, as one
// operator with `args` added.
LayerRun RunLayer(Device device, const Layer& layer, const ConvProblem& problem,
                  const ConvInputs& inputs, const std::string& args);

// Does that on random inputs, and compares with the float64 reference.
testing::AssertionResult LayerIsRight(Device device, const Layer& layer,
                                      const ConvProblem& problem,
                                      const std::string& args,
                                      double tolerance);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_OPERATORS_CONV_LAYER_H_
