#include "core/log.h"

#include <mutex>
#include <set>

#include "glog/logging.h"

namespace portafilter {

void WarnOnce(const std::string& message) {
  constexpr size_t kMaxRemembered = 1000;
  static auto* const mutex = new std::mutex;
  static auto* const said = new std::set<std::string>;
  const std::lock_guard lock(*mutex);
  if (said->size() == kMaxRemembered) said->clear();
  LOG_IF(WARNING, said->insert(message).second) << message;
}

}  // namespace portafilter
