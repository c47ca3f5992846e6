// Notices calls to the C library whose effects leave no trace in the program's variables.
#pragma once

#include <cstdint>
#include <string_view>

namespace hone::internal {

// While one lives, the program and its libraries reach those functions through a counter. It cannot
// tell which thread calls them.
class CallSpy {
 public:
  CallSpy();
  ~CallSpy();
  CallSpy(const CallSpy&) = delete;
  CallSpy& operator=(const CallSpy&) = delete;

  // The last such function that has been called since it was made, if any has.
  std::string_view Called() const;

 private:
  uint64_t calls_before_ = 0;
};

}  // namespace hone::internal
