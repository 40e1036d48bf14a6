// The log of a library that lives in someone else's process.
#ifndef PORTAFILTER_HOSTS_C_LOG_SINK_H_
#define PORTAFILTER_HOSTS_C_LOG_SINK_H_

namespace portafilter {

// Call it before anything may log. Only the first call does something.
void StartLog();

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_LOG_SINK_H_
