// Warnings for the user.
#ifndef PORTAFILTER_CORE_LOG_H_
#define PORTAFILTER_CORE_LOG_H_

#include <string>

namespace portafilter {

// Logs `message` unless this process has done so before. Any thread may call
// it. A net repeats its quirks in every layer; once is enough.
void WarnOnce(const std::string& message);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_LOG_H_
