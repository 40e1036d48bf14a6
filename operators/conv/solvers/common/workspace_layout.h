// Shares a workspace out among a rewrite's buffers.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORKSPACE_LAYOUT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORKSPACE_LAYOUT_H_

#include <cstddef>

#include "operators/conv/solver.h"

namespace portafilter {

class WorkspaceLayout {
 public:
  // Returns the new buffer's offset.
  size_t Add(size_t bytes) {
    const size_t offset = bytes_;
    bytes_ += RoundUp(bytes, kWorkspaceAlignment);
    return offset;
  }

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_WORKSPACE_LAYOUT_H_
