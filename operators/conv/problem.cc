#include "operators/conv/problem.h"

namespace portafilter {

ConvProblem ConvProblem::OnlyDataPass() const {
  return {geometry, type, order, alignment, writes, bias, residual, activation};
}

ConvProblem ConvProblem::WithoutDataPass() const {
  ConvProblem part = WithoutEpilogue();
  part.writes = Side::kNone;
  return part;
}

ConvProblem ConvProblem::OnlyFilterGradient() const {
  ConvProblem part = WithoutDataPass();
  part.sums = Side::kNone;
  return part;
}

ConvProblem ConvProblem::OnlyBiasGradient() const {
  ConvProblem part = WithoutDataPass();
  part.wgrad = false;
  return part;
}

ConvProblem ConvProblem::WithoutEpilogue() const {
  ConvProblem part = *this;
  part.bias = false;
  part.residual = false;
  part.activation = Activation::kIdentity;
  return part;
}

int ConvBuffers::alignment() const {
  uintptr_t bits = kMaxAlignment;
  for (const void* address : std::initializer_list<const void*>{
           x, w, y, bias, residual, out, dw, db}) {
    bits |= reinterpret_cast<uintptr_t>(address);
  }
  return static_cast<int>(bits & ~(bits - 1));
}

}  // namespace portafilter
