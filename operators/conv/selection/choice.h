// A decision about how to run a problem. Threads and processes share choices;
// plans, which are built from them, belong to one thread.
#ifndef PORTAFILTER_OPERATORS_CONV_SELECTION_CHOICE_H_
#define PORTAFILTER_OPERATORS_CONV_SELECTION_CHOICE_H_

#include <ostream>
#include <string>
#include <vector>

#include "operators/conv/solver.h"

namespace portafilter {

struct ConvChoice {
  bool operator==(const ConvChoice&) const = default;

  std::string solver;
  std::string config;
  // For a rewrite's inner problems, in the order in which it asks for them.
  std::vector<ConvChoice> inner;
};

// "split(cudnn:e28 cudnn:e1/2=3)". It has no commas, so it fits a CSV field.
inline std::ostream& operator<<(std::ostream& out, const ConvChoice& choice) {
  out << choice.solver << (choice.config.empty() ? "" : ":") << choice.config;
  const char* separator = "(";
  for (const ConvChoice& inner : choice.inner) {
    out << separator << inner;
    separator = " ";
  }
  return out << (choice.inner.empty() ? "" : ")");
}

struct ChosenPlan {
  ConvChoice choice;
  ConvPlan plan;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SELECTION_CHOICE_H_
