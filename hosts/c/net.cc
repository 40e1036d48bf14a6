// The functions of pf_net, pf_session and pf_profile.
#include <deque>

#include "core/argument_overrides.h"
#include "core/io/checkpoint.h"
#include "core/io/net_file.h"
#include "graph/formats/model_file.h"
#include "hosts/c/boundary.h"
#include "hosts/c/net_session.h"
#include "hosts/c/training.h"

struct pf_net {
  std::shared_ptr<const portafilter::HostedNet> shared;
  portafilter::CStrings inputs;
  portafilter::CStrings outputs;
  portafilter::CStrings state;
  pf_net_info info;
};

struct pf_session {
  explicit pf_session(const pf_net& net) : hosted(net.shared) {}

  portafilter::NetSession hosted;
};

namespace portafilter {
namespace {

StatusOr<NetDef> Parse(const char* name, pf_bytes given) {
  PF_ASSIGN_OR_RETURN(const std::string_view bytes, BytesOf(name, given));
  StatusOr<NetDef> def = ParseNetFile(bytes);
  PF_RETURN_IF_ERROR(def.status().WithContext(name));
  return def;
}

StatusOr<NamedViews> View(const char* name, const pf_named_tensor* tensors,
                          size_t count) {
  PF_ASSIGN_OR_RETURN(const auto given, SpanOf(name, tensors, count));
  return ViewsOf(given);
}

StatusOr<HostedNet::Options> OptionsOf(const pf_net_options& given) {
  if ((given.flags & ~(PF_NET_AS_WRITTEN | PF_NET_NO_CUDA_GRAPH |
                       PF_NET_BORROW_WEIGHTS)) != 0) {
    return Unsupported("pf_net_options has an unknown flag");
  }
  const bool optimize = (given.flags & PF_NET_AS_WRITTEN) == 0;
  HostedNet::Options options = {
      .passes = {.fold = optimize, .fuse = optimize, .channels_last = optimize},
      .cuda_graph = (given.flags & PF_NET_NO_CUDA_GRAPH) == 0,
      .borrows_weights = (given.flags & PF_NET_BORROW_WEIGHTS) != 0};
  if (options.borrows_weights && (optimize || given.weights_file != nullptr)) {
    return InvalidArgument(
        "PF_NET_BORROW_WEIGHTS needs PF_NET_AS_WRITTEN, and no weights_file");
  }
  if (given.precision.bits == 0) return options;
  PF_ASSIGN_OR_RETURN(const DataType type, TypeOf(given.precision));
  if (type == DataType::kFloat32) return options;
  if (!optimize || !IsFloat(type) || SizeOf(type) != 2) {
    return InvalidArgument(
        "the precision must be float16 or bfloat16, in a net that is "
        "optimized");
  }
  options.passes.precision = type;
  return options;
}

StatusOr<std::unique_ptr<pf_net>> Describe(
    StatusOr<std::shared_ptr<const HostedNet>> hosted) {
  auto net = std::make_unique<pf_net>();
  PF_ASSIGN_OR_RETURN(net->shared, std::move(hosted));
  net->inputs = CStrings(net->shared->inputs);
  net->outputs = CStrings(net->shared->outputs);
  net->state = CStrings(net->shared->state);
  net->info = {sizeof(pf_net_info), net->inputs.data(),  net->inputs.size(),
               net->outputs.data(), net->outputs.size(), net->state.data(),
               net->state.size()};
  return net;
}

StatusOr<std::unique_ptr<pf_net>> CreateNet(pf_runtime* runtime,
                                            pf_bytes net_def,
                                            const pf_net_options* given,
                                            pf_device where, void* stream) {
  PF_RETURN_IF_ERROR(NotNull({{"runtime", runtime}}));
  PF_ASSIGN_OR_RETURN(const pf_net_options options,
                      ReadVersioned("pf_net_options", given));
  PF_ASSIGN_OR_RETURN(const HostedNet::Options how, OptionsOf(options));
  PF_ASSIGN_OR_RETURN(const Device device, DeviceOf(where));
  PF_ASSIGN_OR_RETURN(const std::string_view bytes,
                      BytesOf("the net", net_def));
  StatusOr<Model> model = ParseModel(bytes, OrEmpty(options.net_path));
  PF_RETURN_IF_ERROR(model.status().WithContext("the net"));
  PF_RETURN_IF_ERROR(OverrideArguments(runtime->shared->registry,
                                       OrEmpty(options.op_args), model->net)
                         .WithContext("op_args"));
  std::optional<NetDef> init;
  if (options.init_net.data != nullptr || options.init_net.size > 0) {
    PF_ASSIGN_OR_RETURN(init, Parse("the init net", options.init_net));
  }
  PF_ASSIGN_OR_RETURN(NamedViews weights,
                      View("weights", options.weights, options.weight_count));
  Workspace file;
  if (options.weights_file != nullptr) {
    PF_RETURN_IF_ERROR(LoadBlobs(options.weights_file, Device::Cpu(), file));
  }
  for (const std::string& name : file.Names()) {
    weights.emplace(name, HostTensor::Of(**file.Get(name)));
  }

  return Describe(HostedNet::Create(runtime->shared, *std::move(model),
                                    std::move(init), weights, how,
                                    ContextOf(device, stream)));
}

StatusOr<std::unique_ptr<pf_net>> CreateTrainer(
    const pf_session* session, const pf_training_options* options,
    void* stream) {
  PF_RETURN_IF_ERROR(NotNull({{"session", session}, {"options", options}}));
  return Describe(CreateTrainingNet(session->hosted, options, stream));
}

StatusOr<std::unique_ptr<pf_session>> CreateSession(const pf_net* net) {
  PF_RETURN_IF_ERROR(NotNull({{"net", net}}));
  return std::make_unique<pf_session>(*net);
}

struct OwnedProfile : pf_profile {
  std::deque<std::string> texts;
  std::vector<pf_operator_time> rows;
};

StatusOr<std::unique_ptr<OwnedProfile>> CreateProfile(
    const pf_net* net, const pf_named_tensor* inputs, size_t count) {
  PF_RETURN_IF_ERROR(NotNull({{"net", net}}));
  PF_ASSIGN_OR_RETURN(const NamedViews views, View("inputs", inputs, count));
  NetSession hosted(net->shared);
  PF_ASSIGN_OR_RETURN(const SessionTimes times, hosted.Time(views));
  auto profile = std::make_unique<OwnedProfile>();
  std::vector<pf_operator_time>& rows = profile->rows;
  for (const Step* step : hosted.session().steps()) {
    rows.push_back(
        {profile->texts.emplace_back(step->instance->def().type()).c_str(),
         profile->texts.emplace_back(LabelOf(*step)).c_str(),
         times.steps[rows.size()]});
  }
  static_cast<pf_profile&>(*profile) = {sizeof(pf_profile), times.whole,
                                        rows.data(), rows.size(),
                                        hosted.session().activation_bytes()};
  return profile;
}

}  // namespace
}  // namespace portafilter

namespace pf = portafilter;

pf_error* pf_net_create(pf_runtime* runtime, pf_bytes net_def,
                        const pf_net_options* options, pf_device device,
                        void* stream, pf_net** net) {
  return pf::GuardCreate(net, [&] {
    return pf::CreateNet(runtime, net_def, options, device, stream);
  });
}

void pf_net_destroy(pf_net* net) { delete net; }

const pf_net_info* pf_net_describe(const pf_net* net) {
  return net == nullptr ? nullptr : &net->info;
}

pf_error* pf_session_create(const pf_net* net, pf_session** session) {
  return pf::GuardCreate(session, [&] { return pf::CreateSession(net); });
}

void pf_session_destroy(pf_session* session) { delete session; }

pf_error* pf_session_run(pf_session* session, const pf_named_tensor* inputs,
                         size_t input_count, void* stream) {
  return pf::Guard([&] {
    PF_RETURN_IF_ERROR(pf::NotNull({{"session", session}}));
    PF_ASSIGN_OR_RETURN(pf::NamedViews views,
                        pf::View("inputs", inputs, input_count));
    return session->hosted.Run(std::move(views), stream);
  });
}

pf_error* pf_session_run_into(pf_session* session,
                              const pf_named_tensor* inputs, size_t input_count,
                              const pf_named_tensor* outputs,
                              size_t output_count, void* stream) {
  return pf::Guard([&] {
    PF_RETURN_IF_ERROR(pf::NotNull({{"session", session}}));
    PF_ASSIGN_OR_RETURN(pf::NamedViews given,
                        pf::View("inputs", inputs, input_count));
    PF_ASSIGN_OR_RETURN(const pf::NamedViews wanted,
                        pf::View("outputs", outputs, output_count));
    return session->hosted.RunInto(std::move(given), wanted, stream);
  });
}

pf_error* pf_session_output(const pf_session* session, const char* name,
                            pf_tensor* output) {
  return pf::Guard([&] {
    PF_RETURN_IF_ERROR(pf::NotNull(
        {{"session", session}, {"name", name}, {"output", output}}));
    PF_ASSIGN_OR_RETURN(const pf::Tensor* tensor, session->hosted.Output(name));
    *output = pf::ToC(*tensor);
    return pf::OkStatus();
  });
}

pf_error* pf_session_save(const pf_session* session, const char* path,
                          const char* weights_path, void* stream) {
  return pf::Guard([&] {
    PF_RETURN_IF_ERROR(pf::NotNull({{"session", session}, {"path", path}}));
    return session->hosted.Save(path, pf::OrEmpty(weights_path), stream);
  });
}

pf_error* pf_session_save_weights(const pf_session* session, const char* path,
                                  int32_t format, void* stream) {
  return pf::Guard([&] {
    PF_RETURN_IF_ERROR(pf::NotNull({{"session", session}, {"path", path}}));
    return session->hosted.SaveWeights(path, format, stream);
  });
}

pf_error* pf_net_create_training(const pf_session* session,
                                 const pf_training_options* options,
                                 void* stream, pf_net** net) {
  return pf::GuardCreate(
      net, [&] { return pf::CreateTrainer(session, options, stream); });
}

pf_error* pf_profile_create(const pf_net* net, const pf_named_tensor* inputs,
                            size_t input_count, const pf_profile** profile) {
  return pf::GuardCreate(
      profile, [&] { return pf::CreateProfile(net, inputs, input_count); });
}

void pf_profile_destroy(const pf_profile* profile) {
  delete static_cast<const pf::OwnedProfile*>(profile);
}
