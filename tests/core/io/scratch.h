// Files for tests.
#ifndef PORTAFILTER_TESTS_CORE_IO_SCRATCH_H_
#define PORTAFILTER_TESTS_CORE_IO_SCRATCH_H_

#include <string>
#include <string_view>

namespace portafilter {

// A new folder, removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string Path(const std::string& name) const;
  // Returns the path.
  std::string Write(const std::string& name, std::string_view contents) const;
  // The contents, or else the error.
  std::string Read(const std::string& name) const;
  // Sorted, and joined with spaces.
  std::string Names() const;

 private:
  std::string folder_;
};

// The bytes of a .npy file. `shape` is as Python prints it: "(2, 3)".
std::string Npy(const std::string& descr, const std::string& shape,
                std::string_view data, bool fortran_order = false,
                int version = 1);

template <typename T>
std::string BytesOf(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()),
          values.size() * sizeof(T)};
}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_CORE_IO_SCRATCH_H_
