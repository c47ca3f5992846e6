#pragma once

#include <cstdint>
#include <functional>
#include <list>

namespace hone::internal {

// While it lives, a signal that would end the process first has `callback` called, on another
// thread. The process then ends as it would have. Signals that the program handles are left alone.
class FatalSignalHook {
 public:
  enum class Cause : uint8_t {
    kRequest,  // From outside, such as SIGTERM.
    kFault,    // Of the process's own code, such as SIGSEGV.
  };
  using Callback = std::function<void(Cause)>;

  explicit FatalSignalHook(Callback callback);
  ~FatalSignalHook();
  FatalSignalHook(const FatalSignalHook&) = delete;
  FatalSignalHook& operator=(const FatalSignalHook&) = delete;

 private:
  std::list<Callback>::iterator place_;
};

}  // namespace hone::internal
