// Notices calls to the C and C++ libraries whose effects a watch on memory would miss or misread.
#pragma once

#include <string_view>

namespace hone::internal {

// Any of the program's threads may call these.
class CallListener {
 public:
  virtual ~CallListener() = default;

  // The function changes a setting, or keeps state that no variable of the program leads to.
  virtual void OnHiddenState(std::string_view function) = 0;

  // OpenMP's and other runtimes' threads do not count.
  virtual void OnNewThread() = 0;

  // They enclose the initialisation of a function's static, and may nest.
  virtual void OnSetUpBegin() = 0;
  virtual void OnSetUpEnd() = 0;
};

// For good, the program and its libraries reach those functions through a spy, so this is for a
// fork alone. They can then open no pipe and no terminal. With null, nobody is told.
void SpyOnCalls(CallListener* listener);

}  // namespace hone::internal
