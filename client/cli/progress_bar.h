#pragma once

#include "hone/v1/messages.pb.h"

namespace hone::cli {

// One line on standard error, if that is a terminal. It is wiped when this is destroyed.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void Show(const v1::Progress& progress);

 private:
  bool visible_;
  double best_us_ = 0;
};

}  // namespace hone::cli
