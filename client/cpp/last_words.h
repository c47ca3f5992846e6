#pragma once

#include <cstdint>
#include <functional>
#include <list>

namespace hone {

// While it lives, a signal that would end the process first has `say` called, on another thread.
// The process then ends as it would have. Signals that the program handles are left alone.
class LastWords {
 public:
  enum class Cause : uint8_t {
    kRequest,  // From outside, such as SIGTERM.
    kFault,    // Of the process's own code, such as SIGSEGV.
  };
  using Say = std::function<void(Cause)>;

  explicit LastWords(Say say);
  ~LastWords();
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;

 private:
  std::list<Say>::iterator place_;
};

}  // namespace hone
