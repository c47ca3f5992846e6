#pragma once

#include "client/cli/queries.h"

namespace hone::cli {

// A workload's progress on standard error: one line that is redrawn on a terminal, and elsewhere a
// line every few seconds.
class ProgressBar {
 public:
  ProgressBar();

  void Begin(const Position& position);
  void Show(const v1::Progress& progress);
  void End();  // Wipes the line, so that results can be printed.

 private:
  std::string Outlook(double done) const;

  bool on_terminal_;
  Position position_;
  // Of this problem's first report. The time before it may have been spent in a queue.
  std::optional<double> done_at_first_;
  Clock::time_point first_;
  Clock::time_point last_line_ = Clock::now();
  double best_us_ = 0;
  Clock::time_point began_;  // This problem.
  int tuned_ = 0;            // Earlier problems that needed measuring, and their time.
  Seconds tuning_{};
};

}  // namespace hone::cli
