#include "hosts/torch/convolution.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "hosts/torch/prepared.h"

namespace portafilter::torch {
namespace {

Geometry ParseGeometry(const std::string& text) {
  constexpr size_t kNumbersOfAxis = 5;
  const size_t rank = std::ranges::count(text, ' ') / kNumbersOfAxis;
  const char* at = text.data();
  const auto next = [&] {
    int64_t value = 0;
    const auto [end, error] =
        std::from_chars(at, text.data() + text.size(), value);
    if (error != std::errc() || *end != ' ') {
      throw std::runtime_error(StrCat("'", text, "' is no geometry"));
    }
    at = end + 1;
    return value;
  };
  const auto list = [&](size_t count) {
    std::vector<int64_t> values(count);
    std::ranges::generate(values, next);
    return values;
  };
  return {.stride = list(rank),
          .pads = list(2 * rank),
          .dilation = list(rank),
          .transposed = next() != 0,
          .output_padding = list(rank),
          .groups = next()};
}

std::string Definition(const ConvCall& call,
                       const std::vector<Operand>& inputs) {
  const auto* const text = std::get_if<std::string>(&call.geometry);
  const Geometry geometry = text != nullptr ? ParseGeometry(*text)
                                            : std::get<Geometry>(call.geometry);
  const pf_tensor x = inputs[0].view();
  const pf_tensor filter = inputs[1].view();
  const size_t rank = geometry.stride.size();
  if (std::cmp_not_equal(filter.ndim, rank + 2) || x.ndim != filter.ndim) {
    throw std::runtime_error(StrCat(
        "with ", rank, " strides, the input and the weight need ", rank + 2,
        " axes, but they have ", x.ndim, " and ", filter.ndim));
  }
  const bool gradient =
      call.wants_weight || call.wants_bias || call.wants_input;
  std::string def =
      StrCat("type: '", call.has_sums ? "Fused" : "",
             geometry.transposed ? "ConvTranspose" : "Conv",
             gradient ? "Gradient" : "", "' input: ['input', 'weight']");
  const auto blob = [&](bool present, const char* field, const char* name) {
    if (present) def += StrCat(" ", field, ": '", name, "'");
  };
  const auto arg = [&](const char* name, const auto&... value) {
    def += StrCat(" arg { name: '", name, "' ", value..., " }");
  };
  const auto list = [&](const char* name, std::span<const int64_t> values) {
    arg(name, "ints: [", StrJoin(values, ", "), "]");
  };

  blob(inputs.size() >= 3, "input", gradient ? "grad_output" : "bias");
  blob(inputs.size() == 5, "input", "further_grad");
  blob(inputs.size() >= 4, "input", "norm_input");
  blob(!gradient, "output", "output");
  blob(call.wants_weight, "output", "grad_weight");
  blob(call.wants_bias, "output", "grad_bias");
  blob(call.wants_input, "output", "grad_input");
  blob(call.has_sums, "output", "sums");
  if (call.has_sums) {
    arg("batch_statistics", "i: ", call.sums_batch);
    arg("after", "s: ", Quoted(call.after));
    if (!gradient) arg("no_bias", "i: ", inputs.size() < 3);
  }
  if (gradient) {
    arg("no_gradient_to_filter", "i: ", !call.wants_weight);
    arg("no_bias", "i: ", !call.wants_bias);
  }
  list("kernels", {filter.shape + (call.channels_last ? 1 : 2), rank});
  list("strides", geometry.stride);
  list("pads", geometry.pads);
  list("dilations", geometry.dilation);
  if (geometry.transposed) list("adjs", geometry.output_padding);
  arg("group", "i: ", geometry.groups);
  arg("order", call.channels_last ? "s: 'NHWC'" : "s: 'NCHW'");
  arg("exhaustive_search", "i: ", call.switches.search);
  arg("deterministic", "i: ", call.switches.deterministic);
  arg("enable_tensor_core", "i: ", call.switches.tensor_cores);
  arg("ws_nbytes_limit", "i: ", call.switches.workspace_limit);
  return def;
}

}  // namespace

std::vector<Operand> Convolve(ConvCall call,
                              const std::vector<Operand>& inputs) {
  // The sums are the last output, and no image.
  const int images =
      std::max(call.wants_weight + call.wants_bias + call.wants_input, 1);
  const unsigned channels_last = call.channels_last ? (1U << images) - 1 : 0;
  const DeviceGuard guard = MakeCurrent(inputs[0].view().device);
  return FindPrepared(std::move(call), inputs, Definition)
      .Run(inputs, channels_last);
}

}  // namespace portafilter::torch
