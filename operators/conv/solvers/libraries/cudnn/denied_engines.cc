// The deny list's entries, and nothing else. The first that applies counts.
#include "operators/conv/solvers/libraries/cudnn/deny_list.h"

namespace portafilter {
namespace {

using enum DeniedEngine::Condition;
using enum DeniedEngine::Fault;

constexpr std::string_view kIllegalAccess =
    "it may call a cuBLASLt kernel that makes illegal memory accesses";
constexpr std::string_view kRagged =
    "it is wrong unless the filters fill whole vectors of 16 bytes";
constexpr std::string_view kWidePad = "it is often wrong for a pad over 16";

constexpr DeniedEngine kEntries[] = {
    // Seen on an H100, with cuDNN 9.14 or 9.19.
    {.pass = kFprop,
     .engine = 23,
     .conditions = k16Bit | kOver2To30Outputs,
     .until = 91500,
     .reason = "in this cuDNN it is wrong past 2^30 outputs"},
    {.pass = kDgrad,
     .engine = 73,
     .conditions = kBare | kStridedAndDilated,
     .compute_capability = 90,
     .reason = "it is wrong for some strides with a dilation"},
    {.pass = kDgrad,
     .engine = 73,
     .conditions = kBare | kPadOver16,
     .compute_capability = 90,
     .fault = kSometimesWrongNumbers,
     .reason = kWidePad},
    {.pass = kDgrad,
     .engine = 76,
     .conditions = kBare | kPadOver16,
     .compute_capability = 90,
     .fault = kSometimesWrongNumbers,
     .reason = kWidePad},
    {.pass = kFprop,
     .engine = 26,
     .conditions = kFused | kRaggedFilters,
     .compute_capability = 90,
     .reason = kRagged},
    {.pass = kFprop,
     .engine = 29,
     .conditions = kFused | kRaggedFilters,
     .compute_capability = 90,
     .reason = kRagged},
    {.pass = kWgrad,
     .engine = DeniedEngine::kAnyEngine,
     .conditions = kUnequalPads | kNoTensorCores,
     .reason = "it ignores unequal pads"},
    {.pass = kWgrad,
     .engine = 17,
     .reason = "it is an unmarked transform, up to 4% off on 5x5 kernels"},
    {.pass = kWgrad,
     .engine = 61,
     .conditions = k16Bit,
     .fault = kSometimesWrongNumbers,
     .reason = "it is about 1% off for some depthwise sizes"},

    // PyTorch's findings: its pull requests 171747, 188318, 189207, 189483 and
    // 190112.
    {.pass = kDgrad,
     .engine = 23,
     .conditions = kBare,
     .reason = "NVIDIA's own tests found numerical faults in it"},
    {.pass = kFprop,
     .engine = 5,
     .conditions = kBare,
     .since = 92300,
     .until = 92400,
     .compute_capability = 86,
     .fault = kBeyondAnyCheck,
     .reason = "its results vary from run to run"},
    {.pass = kFprop,
     .engine = 58,
     .conditions = kBare,
     .since = 92300,
     .compute_capability = 120,
     .fault = kBeyondAnyCheck,
     .reason = kIllegalAccess},
    {.pass = kDgrad,
     .engine = 63,
     .conditions = kBare,
     .since = 92300,
     .compute_capability = 120,
     .fault = kBeyondAnyCheck,
     .reason = kIllegalAccess},
    {.pass = kWgrad,
     .engine = 63,
     .since = 92300,
     .compute_capability = 120,
     .fault = kBeyondAnyCheck,
     .reason = kIllegalAccess},
};

}  // namespace

std::span<const DeniedEngine> DeniedEngines() { return kEntries; }

}  // namespace portafilter
