#include "client/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>

#include "client/cli/output.h"
#include "tuning/names.h"
#include "tuning/trial.h"

namespace hone::cli {
namespace {

constexpr int kWidth = 30;
constexpr const char* kWipeLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar() : visible_(isatty(STDERR_FILENO) != 0) {
  if (visible_) fmt::print(stderr, "[{:{}}]", "", kWidth);
}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs(kWipeLine, stderr);
}

void ProgressBar::Show(const v1::Progress& progress) {
  if (!visible_) return;
  for (const v1::Trial& trial : progress.trials()) {
    if (!trial.has_failure() && (best_us_ == 0 || MedianUs(trial) < best_us_))
      best_us_ = MedianUs(trial);
  }
  const std::string done(kWidth * progress.tried() / std::max(progress.planned(), 1), '#');
  fmt::print(stderr, "{}[{:{}}] {}/{} {}{}", kWipeLine, done, kWidth, progress.tried(),
             progress.planned(), NameOf(progress.stage()),
             best_us_ > 0 ? ", best " + TimeText(best_us_) : "");
}

}  // namespace hone::cli
