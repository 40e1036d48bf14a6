// cuDNN's engines that are known to be faulty. The entries are in
// denied_engines.cc.
//
// Every plan is checked before its first use, so for wrong numbers the list
// only saves time and a warning. It is the sole defence against what a check
// cannot show or undo: an illegal access, or results that vary from run to run.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DENY_LIST_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DENY_LIST_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "operators/conv/solver.h"

namespace portafilter {

struct DeniedEngine {
  enum class Fault {
    kWrongNumbers,
    // For some sizes only, and worth a search's time for the others.
    kSometimesWrongNumbers,
    kBeyondAnyCheck,
  };

  // Of the problem or the engine. An entry applies where all of its own hold.
  enum Condition : uint32_t {
    // cuDNN numbers the engines of a pass with an epilogue apart.
    kBare = 1 << 0,
    k16Bit = 1 << 1,
    kStridedAndDilated = 1 << 2,
    kUnequalPads = 1 << 3,
    kOver2To30Outputs = 1 << 4,
    kNoTensorCores = 1 << 5,
    kFused = 1 << 6,
    // A position's filters do not fill whole vectors of 16 bytes.
    kRaggedFilters = 1 << 7,
    kPadOver16 = 1 << 8,
  };

  static constexpr int64_t kAnyEngine = -1;

  CudnnPass pass;
  int64_t engine;
  uint32_t conditions = 0;
  // cuDNN's versions, as 91900 for 9.19.0. The second is the first without it.
  size_t since = 0;
  size_t until = std::numeric_limits<size_t>::max();
  int compute_capability = 0;  // 0 for all.
  Fault fault = Fault::kWrongNumbers;
  std::string_view reason;
};

std::span<const DeniedEngine> DeniedEngines();

// The entry that bars the engine for this request, or null.
// PORTAFILTER_DENY_LIST=off leaves wrong numbers to the check alone.
const DeniedEngine* FindDenial(const ConvRequest& request, int64_t engine,
                               bool uses_tensor_cores);

// Unsupported if merely asking this cuDNN for engines could end the process.
Status CheckSafeToRank(const ConvRequest& request);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DENY_LIST_H_
