#pragma once

#include <condition_variable>
#include <deque>

#include "server/serve/executor.h"

namespace hone::server {

// Runs as one the executions that differ only in the rows of their first input, if all their other
// inputs are resident. None waits for company: those that arrive during a run make the next, so
// batches grow with the load. A batch that finds too little memory is halved. Thread-safe.
class Merger {
 public:
  // All that these refer to must outlive it.
  Merger(Executor& executor, const QueryChecker& checker, int64_t max_rows)
      : executor_(executor), checker_(checker), max_rows_(max_rows) {}

  StatusOr<v1::Answer> Execute(const Execution& execution, const Caller& caller);

 private:
  // The first of a line runs the next batch, on its own caller's thread.
  struct Waiter {
    const Execution& execution;
    Joining::Rows rows;
    StatusOr<v1::Answer> answer = absl::UnknownError("it has not run");
    bool done = false;
    std::condition_variable woken = {};
  };
  using Batch = std::span<Waiter* const>;

  void Run(Batch batch, const Caller& leader);
  StatusOr<v1::Answer> RunMerged(Batch batch, const Caller& leader);

  Executor& executor_;
  const QueryChecker& checker_;
  const int64_t max_rows_;
  std::mutex mutex_;                                  // Guards lines_, and each Waiter's `done`.
  std::map<std::string, std::deque<Waiter*>> lines_;  // By all that a batch must share.
};

}  // namespace hone::server
