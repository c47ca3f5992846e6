#include "client/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "client/cli/output.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"

namespace hone::cli {
namespace {

constexpr int kWidth = 20;
constexpr const char* kWipeLine = "\r\033[K";
constexpr Seconds kLineEvery{10};

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::Begin(const Position& position) {
  position_ = position;
  began_ = Clock::now();
  done_at_first_.reset();
  best_us_ = 0;
  if (on_terminal_) fmt::print(stderr, "[{:{}}]{}", "", kWidth, Outlook(0));
}

void ProgressBar::Show(const v1::Progress& progress) {
  for (const v1::Trial& trial : progress.trials()) {
    if (!trial.has_failure() && (best_us_ == 0 || MedianUs(trial) < best_us_))
      best_us_ = MedianUs(trial);
  }
  const double done = progress.tried() / std::max<double>(progress.planned(), 1);
  if (!done_at_first_) {
    done_at_first_ = done;
    first_ = Clock::now();
  }
  if (!on_terminal_ && Clock::now() - last_line_ < kLineEvery) return;
  last_line_ = Clock::now();
  fmt::print(stderr, "{}[{:{}}] {}/{} {}{}{}{}", on_terminal_ ? kWipeLine : "",
             std::string(std::lround(kWidth * done), '#'), kWidth, progress.tried(),
             progress.planned(), NameOf(progress.stage()),
             best_us_ > 0 ? ", best " + TimeText(best_us_) : "", Outlook(done),
             on_terminal_ ? "" : "\n");
}

void ProgressBar::End() {
  if (on_terminal_) std::fputs(kWipeLine, stderr);
  if (best_us_ == 0) return;
  ++tuned_;
  tuning_ += Clock::now() - began_;
}

// `done` is the share of this problem. The problems to come are taken to be like those so far.
std::string ProgressBar::Outlook(double done) const {
  std::string text = position_.count > 1
                         ? fmt::format("; problem {} of {}", position_.index + 1, position_.count)
                         : "";
  const double timed = tuned_ + done - done_at_first_.value_or(0);
  if (timed <= 0) return text;
  const Seconds each = (tuning_ + (done_at_first_ ? Clock::now() - first_ : Seconds())) / timed;
  const auto left = static_cast<int64_t>(
      std::ceil(each.count() * (static_cast<double>(position_.untuned_after) + 1 - done)));
  return text + (left < 120 ? fmt::format("; about {} s left", left)
                            : fmt::format("; about {} min left", left / 60));
}

}  // namespace hone::cli
