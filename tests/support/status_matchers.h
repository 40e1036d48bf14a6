// Assertions on Status and StatusOr.
#ifndef PORTAFILTER_TESTS_SUPPORT_STATUS_MATCHERS_H_
#define PORTAFILTER_TESTS_SUPPORT_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "core/status.h"
#include "gtest/gtest.h"

namespace portafilter {

inline Status StatusOf(const Status& status) { return status; }

template <typename T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult IsOk(const Status& status) {
  if (status.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << status;
}

inline testing::AssertionResult IsError(const Status& status,
                                        const std::string& words) {
  if (!status.ok() && status.message().find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "expected an error with \"" << words << "\", but got: " << status;
}

}  // namespace portafilter

#define EXPECT_OK(...) \
  EXPECT_TRUE(::portafilter::IsOk(::portafilter::StatusOf(__VA_ARGS__)))
#define ASSERT_OK(...) \
  ASSERT_TRUE(::portafilter::IsOk(::portafilter::StatusOf(__VA_ARGS__)))

// Expects an error whose message holds `words`.
#define EXPECT_ERROR(result, words) \
  EXPECT_TRUE(::portafilter::IsError(::portafilter::StatusOf(result), words))

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_OK(result);                                  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(PF_PASTE(result_, __COUNTER__), target, __VA_ARGS__)

#endif  // PORTAFILTER_TESTS_SUPPORT_STATUS_MATCHERS_H_
