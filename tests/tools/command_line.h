// A fixture that runs the built command line in a folder of its own.
#ifndef PORTAFILTER_TESTS_TOOLS_COMMAND_LINE_H_
#define PORTAFILTER_TESTS_TOOLS_COMMAND_LINE_H_

#include <string>

#include "gtest/gtest.h"
#include "tests/core/io/scratch.h"

namespace portafilter {

class CommandLineTest : public testing::Test {
 protected:
  struct Result {
    int status = 0;
    std::string out;
    std::string err;
  };

  // The absolute path of one of the test's `data` files.
  static std::string DataPath(const std::string& path);

  // `command` goes to the shell, where $PF is the command line. No GPU shows.
  Result Shell(const std::string& command) const;
  Result Portafilter(const std::string& arguments) const;

  // Whether it exits with 1, says `words`, and leaves the folder's files alone.
  testing::AssertionResult Refuses(const std::string& arguments,
                                   const std::string& words) const;

  Scratch files_;
};

testing::AssertionResult Holds(const std::string& text,
                               const std::string& words);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_TOOLS_COMMAND_LINE_H_
