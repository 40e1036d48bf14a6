#ifndef PORTAFILTER_CORE_MEDIAN_H_
#define PORTAFILTER_CORE_MEDIAN_H_

#include <algorithm>
#include <vector>

namespace portafilter {

// Of at least one value. Of an even number, the upper of the middle two.
inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_MEDIAN_H_
