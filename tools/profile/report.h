// A net's profile, for people and for Perfetto.
#ifndef PORTAFILTER_TOOLS_PROFILE_REPORT_H_
#define PORTAFILTER_TOOLS_PROFILE_REPORT_H_

#include <string>

#include "tools/profile/profile.h"

namespace portafilter {

// A line for each operator, and then the totals.
std::string FormatTable(const NetProfile& profile);

// JSON in the Trace Event Format, with the operators end to end.
std::string FormatTrace(const NetProfile& profile);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_PROFILE_REPORT_H_
