#pragma once

#include <mutex>

#include "base/lru_cache.h"
#include "server/serve/execution.h"
#include "tuning/live/calibration.h"

namespace hone::server {

// Chooses the precision for executions whose precision is adaptive. It tries each precision on a
// call's own data, and keeps the choice for a number of calls with data of the same scale.
// Thread-safe.
class Calibrator {
 public:
  // Runs the execution in one precision, and leaves the output in its tensors.
  using Run = std::function<StatusOr<v1::Answer>(v1::Precision)>;

  StatusOr<Calibration> Choose(const Execution& execution, const Run& run);

 private:
  struct Calibrated {
    Calibration calibration;
    int calls_left;
  };

  std::mutex mutex_;
  LruCache<Calibrated> calibrated_{4096};  // By key, bound and the data's scale. Guarded by mutex_.
};

}  // namespace hone::server
