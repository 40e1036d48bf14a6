#include "operators/conv/rates.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace portafilter {
namespace {

// Fitted with cuDNN 9.19 on an H100 SXM, or on an H200 for depthwise_long,
// halo_dw_strided, halo_short_phases and strided_signal_forward. The comments
// give the middle half of the ratios of estimates to times.
constexpr auto kHopper = std::to_array<KernelRates>({
    {"any_copy", 2.31, 1.8, 0, 0},                             // 0.72 to 1.22
    {"bias_gradient", 5.74, 1.23, 0, 0},                       // 0.86 to 1.14
    {"copy", 3.54, 1.24, 0, 0},                                // 0.88 to 1.12
    {"cudnn_data", 7.72, 0.9, 0.956, 0.000827},                // 0.84 to 1.17
    {"cudnn_data_f32", 7.71, 1.08, 0.988, 0.000662},           // 0.86 to 1.09
    {"cudnn_data_f32_nchw", 6.13, 1.35, 1.33, 0.00394},        // 0.86 to 1.16
    {"cudnn_data_nchw", 12.3, 1.58, 1.17, 0.00234},            // 0.85 to 1.16
    {"cudnn_depthwise_data", 11.4, 8.76, 32.4, 0},             // 0.62 to 1.84
    {"cudnn_depthwise_dw", 7.85, 0.9, 119, 0},                 // 0.75 to 1.66
    {"cudnn_dw", 8.65, 1.05, 1.39, 0},                         // 0.77 to 1.19
    {"cudnn_dw_f32", 11.5, 1.45, 2.1, 0},                      // 0.77 to 1.30
    {"cudnn_dw_f32_nchw", 23.7, 1.31, 2.28, 0},                // 0.88 to 1.13
    {"cudnn_dw_nchw", 21.7, 1.57, 1.46, 0},                    // 0.81 to 1.19
    {"cudnn_narrow_data", 8, 2.8, 6.61, 0},                    // 0.73 to 1.38
    {"cudnn_narrow_data_nchw", 21.4, 4.77, 9.46, 0},           // 0.84 to 1.21
    {"cudnn_narrow_dw", 2.11, 14.2, 56, 0},                    // 0.80 to 1.60
    {"cudnn_narrow_dw_nchw", 46.1, 4.34, 10.2, 0},             // 0.71 to 1.53
    {"cudnn_phases", 9.31, 1.5, 0.955, 0.00283},               // 0.91 to 1.07
    {"cudnn_phases_f32", 8.23, 2, 0.857, 0.00946},             // 0.91 to 1.18
    {"cudnn_phases_f32_nchw", 12.6, 1.15, 2.36, 0.0031},       // 0.89 to 1.17
    {"cudnn_phases_nchw", 5.26, 2.04, 0.891, 0.0414},          // 0.91 to 1.16
    {"cudnn_phases_thin", 3.38, 3.28, 1.21, 0.0221},           // 0.67 to 1.45
    {"cudnn_pointwise_data", 4.69, 1.19, 0.898, 0.000949},     // 0.90 to 1.10
    {"cudnn_pointwise_data_nchw", 3.98, 0.9, 3.59, 0.00353},   // 0.85 to 1.18
    {"cudnn_pointwise_dw", 5.73, 1.11, 0.989, 0},              // 0.77 to 1.11
    {"cudnn_pointwise_dw_nchw", 9.17, 0.9, 4.03, 0},           // 0.74 to 1.15
    {"cudnn_scalar", 50, 8.41, 2.88, 0},                       // 0.61 to 1.38
    {"cudnn_strided", 7.41, 1, 0.8, 0.000718},                 // 0.94 to 1.14
    {"cudnn_strided_1x1", 6.53, 5.06, 0.8, 0.00109},           // 0.61 to 1.20
    {"cudnn_strided_thin_dw", 17.4, 1.82, 0.8, 0},             // 0.74 to 1.41
    {"depthwise_band_data", 7.07, 1.94, 3.32, 0},              // 0.73 to 1.39
    {"depthwise_band_dw", 13.2, 2.62, 3.95, 0},                // 0.74 to 1.36
    {"depthwise_long_data", 4.78, 1.72, 1.47, 0},              // 0.92 to 1.09
    {"depthwise_long_dw", 6.81, 1.23, 1.61, 0},                // 0.96 to 1.03
    {"depthwise_nhwc", 4.78, 1.01, 2.05, 0},                   // 0.93 to 1.07
    {"depthwise_streaming_backward", 11.8, 1.15, 5.93, 0},     // 0.91 to 1.08
    {"depthwise_streaming_data", 5.25, 1.03, 8.19, 0},         // 0.89 to 1.13
    {"depthwise_streaming_dw", 9.74, 1.14, 9.57, 0},           // 0.90 to 1.15
    {"epilogue", 3.49, 0.951, 0, 0},                           // 0.93 to 1.13
    {"few_channels_data", 11.8, 1.09, 4.13, 0},                // 0.94 to 1.06
    {"few_channels_dw", 18.1, 0.9, 10.3, 0},                   // 0.81 to 1.16
    {"few_channels_thinning", 21.8, 1.55, 4.12, 0},            // 0.93 to 1.09
    {"few_rows", 3.96, 0.9, 3.45, 8.23e-09},                   // 0.97 to 1.04
    {"folding_copy", 6.38, 1.22, 0, 0},                        // 0.79 to 1.19
    {"halo", 8.35, 0.9, 0.976, 0},                             // 0.95 to 1.06
    {"halo_dw", 4.55, 0.957, 0.942, 0},                        // 0.94 to 1.07
    {"halo_dw_strided", 4.69, 0.9, 0.813, 0},                  // 0.92 to 1.07
    {"halo_groups_backward", 3.71, 0.9, 0.881, 0},             // 0.90 to 1.15
    {"halo_groups_data", 4.1, 0.9, 0.8, 0},                    // 0.94 to 1.13
    {"halo_groups_dw", 3.36, 0.9, 0.868, 0},                   // 0.92 to 1.09
    {"halo_phases", 9.9, 0.9, 0.955, 0},                       // 0.96 to 1.06
    {"halo_short_phases", 10.2, 0.9, 1.09, 0},                 // 0.94 to 1.10
    {"halo_strided", 7.75, 1.04, 1, 0},                        // 0.95 to 1.08
    {"narrow_groups_backward", 11, 1.97, 3.11, 0.00766},       // 0.95 to 1.06
    {"narrow_groups_backward_nchw", 10.2, 2.35, 3.66, 0.105},  // 0.99 to 1.01
    {"narrow_groups_data", 6.64, 1.72, 2.9, 0.00541},          // 0.94 to 1.08
    {"narrow_groups_data_nchw", 6, 1.8, 3.67, 0.0277},         // 0.97 to 1.04
    {"narrow_groups_dw", 9.2, 2.11, 2.76, 0.00434},            // 0.95 to 1.07
    {"narrow_groups_dw_nchw", 9.14, 2.07, 8.49, 0.0749},       // 0.94 to 1.05
    {"patch_gradients", 3.21, 1.13, 0.8, 0},                   // 0.94 to 1.06
    {"patch_gradients_norm", 5.04, 1.04, 0.8, 0},              // 0.96 to 1.03
    {"patch_statistics", 6.6, 1.01, 0.8, 0},                   // 0.94 to 1.07
    {"patches_data", 6.57, 1.69, 4.87, 0.0166},                // 0.85 to 1.14
    {"patches_dw", 16.9, 1.24, 6.04, 0},                       // 0.85 to 1.17
    {"pointwise_data", 4.77, 1.13, 1.04, 0.00138},             // 0.88 to 1.10
    {"pointwise_dw", 5.81, 1.13, 1.27, 0},                     // 0.77 to 1.12
    {"pointwise_unaligned", 8.39, 1.16, 6.15, 1.13e-09},       // 0.85 to 1.15
    {"steps", 4.94, 1.15, 0, 0},                               // 0.74 to 1.14
    {"strided_signal", 2.07, 0.9, 0.997, 0},                   // 0.92 to 1.11
    {"strided_signal_forward", 2.39, 0.9, 1.15, 0},            // 0.92 to 1.12
    {"thin_pointwise", 4.15, 0.9, 3.84, 0},                    // 0.93 to 1.08
    {"warpgroup_data", 7.54, 0.9, 1.06, 0},                    // 0.93 to 1.10
    {"warpgroup_data_nchw", 5.66, 0.958, 1.31, 0},             // 0.90 to 1.11
    {"warpgroup_data_volume", 1.5, 0.9, 1.3, 0},               // 0.71 to 1.17
    {"warpgroup_dw_nchw", 6.91, 1.32, 1.49, 0},                // 0.91 to 1.09
});

// The H100's rates are measured. The others are nine tenths of a data sheet's
// bandwidth and eight tenths of its arithmetic, and they borrow its kernels'.
constexpr auto kArchitectures = std::to_array<Rates>({
    {80, 1.84e6 / 108, 250e6 / 108, 1410, kHopper},   // A100
    {86, 0.84e6 / 82, 57e6 / 82, 1695, kHopper},      // RTX 3090
    {89, 0.91e6 / 128, 132e6 / 128, 2520, kHopper},   // RTX 4090
    {90, 3.0e6 / 132, 798e6 / 132, 1755, kHopper},    // H100 SXM
    {100, 7.2e6 / 148, 1800e6 / 148, 1965, kHopper},  // B200
    {120, 1.61e6 / 170, 168e6 / 170, 2410, kHopper},  // RTX 5090
});

}  // namespace

const Rates& RatesOf(int compute_capability) {
  const Rates* nearest = &kArchitectures.front();
  for (const Rates& rates : kArchitectures) {
    if (rates.compute_capability <= compute_capability) nearest = &rates;
  }
  return *nearest;
}

PeakTimes AtPeakRates(const Work& work, const GpuInfo& gpu) {
  const Rates& rates = RatesOf(gpu.compute_capability);
  const int multiprocessors = std::max(gpu.multiprocessors, 1);
  return {
      work.bytes / rates.bytes / multiprocessors,
      (work.product_bytes / rates.product_bytes + work.clocks / rates.clocks) /
          multiprocessors};
}

double Microseconds(const Work& work, const GpuInfo& gpu) {
  if (work.launches == 0) return 0;
  const auto kernels = RatesOf(gpu.compute_capability).kernels;
  const auto row =
      std::ranges::find(kernels, work.kernel, &KernelRates::kernel);
  if (row == kernels.end()) return INFINITY;
  const PeakTimes peak = AtPeakRates(work, gpu);
  return work.launches * row->fixed + std::hypot(row->memory * peak.memory,
                                                 row->math * peak.math,
                                                 row->depth * work.depth);
}

}  // namespace portafilter
