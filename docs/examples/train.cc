// Trains stripes.pbtxt by SGD with momentum, on the GPU if there is one.
// Usage: train NET INIT_NET CHECKPOINT. It resumes if the checkpoint exists.
#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "core/io/checkpoint.h"
#include "core/io/net_file.h"
#include "core/net.h"
#include "operators/builtin.h"
#include "operators/training/gradient_net.h"

namespace {

namespace pf = portafilter;
using Names = std::vector<std::string>;

constexpr int kSteps = 150;
constexpr int kBatch = 24;
constexpr int kSide = 8;

pf::ArgumentEditor Append(pf::NetDef& net, const char* type,
                          const Names& inputs, const Names& outputs) {
  pf::OperatorDef& op = *net.add_op();
  op.set_type(type);
  op.mutable_input()->Assign(inputs.begin(), inputs.end());
  op.mutable_output()->Assign(outputs.begin(), outputs.end());
  return pf::ArgumentEditor(&op);
}

// Makes `step` update the parameters, and `init` make what that needs.
void AddSgd(pf::GradientNet& step, pf::NetDef& init) {
  Append(init, "ConstantFill", {}, {"rate"}).SetFloat("value", 0.05F);
  for (const auto& [parameter, gradient] : step.gradients) {
    const std::string moment = parameter + "_moment";
    Append(init, "ConstantFill", {parameter}, {moment});
    Append(step.net, "MomentumSGDUpdate", {gradient, moment, "rate", parameter},
           {gradient, moment, parameter})
        .SetFloat("momentum", 0.9F);
  }
}

// Noisy stripes at a random phase: across, down or diagonal.
pf::Status FeedBatch(std::mt19937& random, pf::Device device,
                     pf::Workspace& workspace) {
  const auto uniform = [&] { return static_cast<double>(random()) * 0x1p-32; };
  std::vector<double> pixels;
  std::vector<double> labels;
  for (int sample = 0; sample < kBatch; ++sample) {
    const int label = sample % 3;
    const double phase = 6.3 * uniform();
    labels.push_back(label);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const int position = (label == 0 ? 0 : x) + (label == 1 ? 0 : y);
        pixels.push_back(std::sin(1.5 * position + phase) + uniform() - 0.5);
      }
    }
  }
  PF_ASSIGN_OR_RETURN(
      workspace.GetOrCreate("image"),
      pf::Tensor::FromValues(pf::DataType::kFloat32, {kBatch, 1, kSide, kSide},
                             pixels, device));
  PF_ASSIGN_OR_RETURN(
      workspace.GetOrCreate("label"),
      pf::Tensor::FromValues(pf::DataType::kInt32, {kBatch}, labels, device));
  return pf::OkStatus();
}

pf::Status Train(const char* net_path, const char* init_path,
                 const char* checkpoint) {
  pf::Registry registry;
  PF_RETURN_IF_ERROR(pf::RegisterBuiltinOperators(registry));
  const pf::Device device = pf::CheckUsable(pf::Device::Cuda()).ok()
                                ? pf::Device::Cuda()
                                : pf::Device::Cpu();
  PF_ASSIGN_OR_RETURN(const pf::NetDef forward, pf::ReadNetFile(net_path));
  PF_ASSIGN_OR_RETURN(pf::NetDef init, pf::ReadNetFile(init_path));
  PF_ASSIGN_OR_RETURN(
      pf::GradientNet step,
      pf::BuildGradientNet(registry, forward, "loss",
                           {"w1", "w2", "w3", "w4", "b4", "scale", "bias"}));
  AddSgd(step, init);

  pf::Workspace workspace;
  PF_ASSIGN_OR_RETURN(pf::Net initializer,
                      pf::Net::Create(registry, init, workspace, {device}));
  PF_RETURN_IF_ERROR(initializer.Run());
  const Names state = workspace.Names();
  if (std::filesystem::exists(checkpoint)) {
    PF_RETURN_IF_ERROR(pf::LoadBlobs(checkpoint, device, workspace));
  }

  PF_ASSIGN_OR_RETURN(pf::Net trainer,
                      pf::Net::Create(registry, step.net, workspace, {device}));
  // NOLINTNEXTLINE(bugprone-random-generator-seed): runs are meant to repeat.
  std::mt19937 random(1);
  for (int count = 0; count <= kSteps; ++count) {
    PF_RETURN_IF_ERROR(FeedBatch(random, device, workspace));
    PF_RETURN_IF_ERROR(trainer.Run());
    if (count % 50 != 0) continue;
    PF_ASSIGN_OR_RETURN(const std::vector<double> loss,
                        workspace.GetOrCreate("loss").ToValues());
    std::cout << "step " << count << " on " << device << ": loss " << loss[0]
              << "\n";
  }
  return pf::SaveBlobs(workspace, state, checkpoint);
}

}  // namespace

int main(int argc, char** argv) {
  const pf::Status status = pf::CatchExceptions([&] {
    return argc == 4
               ? Train(argv[1], argv[2], argv[3])
               : pf::InvalidArgument("usage: train NET INIT_NET CHECKPOINT");
  });
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
