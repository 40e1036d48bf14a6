#include "operators/conv/work.h"

#include <algorithm>

namespace portafilter {

GemmSizes GemmOf(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const int64_t outputs = g.batch * g.y_positions();
  if (problem.fprop()) {
    return {outputs, g.group_filters(), g.group_channels() * g.taps()};
  }
  if (!problem.dgrad()) {
    return {g.group_channels() * g.taps(), g.group_filters(), outputs};
  }
  int64_t positions = g.batch;
  int64_t depth = g.group_filters() * g.taps();
  for (const ConvAxis& axis : g.axes) {
    positions *= axis.in;
    depth = CeilDiv(depth, axis.stride);
  }
  return {positions, g.group_channels(), depth};
}

double MultiplyAdds(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  return ((problem.has_data_pass() ? 1 : 0) + (problem.wgrad ? 1 : 0)) *
         static_cast<double>(g.w_size()) *
         static_cast<double>(g.batch * g.y_positions());
}

double BytesOf(const ConvProblem& problem, int64_t values) {
  return static_cast<double>(values) *
         static_cast<double>(SizeOf(problem.type));
}

double LeastBytes(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  int64_t met = g.batch * g.channels;
  for (const ConvAxis& axis : g.axes) {
    met *= axis.out > axis.in / axis.kernel ? axis.in : axis.out * axis.kernel;
  }
  int64_t values = problem.wgrad ? g.w_size() : 0;
  if (problem.Reads(Side::kX)) {
    values += problem.sums == Side::kX ? g.x_size() : met;
  }
  if (problem.Reads(Side::kY)) values += g.y_size();
  if (problem.has_data_pass()) {
    const int64_t addends =
        std::ranges::count_if(problem.after,
                              [](const ConvStep& step) {
                                return step.reads_image() && step.has_operand();
                              }) +
        (problem.residual ? 1 : 0);
    values += g.w_size() + (1 + addends) * problem.size(problem.writes);
  }
  return BytesOf(problem, values);
}

const char* PassSuffix(const ConvProblem& problem) {
  if (!problem.wgrad) return "_data";
  return problem.has_data_pass() ? "_backward" : "_dw";
}

}  // namespace portafilter
