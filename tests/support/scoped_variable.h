#ifndef PORTAFILTER_TESTS_SUPPORT_SCOPED_VARIABLE_H_
#define PORTAFILTER_TESTS_SUPPORT_SCOPED_VARIABLE_H_

#include <cstdlib>
#include <optional>
#include <string>

namespace portafilter {

// Sets an environment variable while it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) previous_ = old;
    setenv(name, value, /*replace=*/1);
  }
  ~ScopedVariable() {
    previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_SCOPED_VARIABLE_H_
