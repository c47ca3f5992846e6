#pragma once

#include <functional>
#include <list>

namespace hone {

// While it lives, a signal that asks the process to end first has `say` called, on another thread.
// The process then ends as it would have. Signals that the program handles are left alone.
class LastWords {
 public:
  explicit LastWords(std::function<void()> say);
  ~LastWords();
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;

 private:
  std::list<std::function<void()>>::iterator place_;
};

}  // namespace hone
