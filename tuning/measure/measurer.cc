#include "tuning/measure/measurer.h"

#include <algorithm>

#include "tuning/measure/trial.h"

namespace hone {

// Each pass starts one place further on and the order turns round now and then, so that no
// candidate always follows the same rival.
Status TakePasses(std::vector<v1::Trial*> trials, const Round& round,
                  const std::function<Status(const std::vector<v1::Trial*>&)>& sample) {
  for (int pass = 0; pass < round.samples && !trials.empty(); ++pass) {
    HONE_RETURN_IF_ERROR(sample(trials));
    std::ranges::rotate(trials, trials.begin() + 1);
    if (pass % 2 == 1) std::ranges::reverse(trials.begin() + 1, trials.end());
    std::erase_if(trials, [&](const v1::Trial* trial) {
      return trial->has_failure() || std::ranges::min(ScoresOf(*trial)) > round.cutoff;
    });
  }
  return OkStatus();
}

}  // namespace hone
