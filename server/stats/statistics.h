#pragma once

#include <map>
#include <mutex>

#include "hone/v1/messages.pb.h"
#include "tuning/family/registry.h"

namespace hone::server {

// Requests and tunes by operation and device: what `hone stats`, the metrics and the dashboard all
// show. Thread-safe.
class Statistics {
 public:
  // Sums over one operation's requests on one model of device.
  struct Sums {
    int64_t hits = 0;
    int64_t misses = 0;
    int64_t timed =
        0;  // Answers that were measured on their own problem; the next three are theirs.
    double time_us = 0;
    double bytes = 0;
    double operations = 0;
    double limit_us = 0;  // Of those that have a limit, as is the next.
    double limited_us = 0;
    double default_us = 0;  // Of those whose default passed, as is the next.
    double compared_us = 0;
    int64_t tunes = 0;
    double tune_seconds = 0;
    double saved_seconds = 0;   // Tuning time avoided.
    double gained_seconds = 0;  // Run time gained.

    Sums& operator+=(const Sums& more);
  };

  // What one event adds to one row. It can be kept, and added again.
  struct Entry {
    Sums* row = nullptr;
    Sums sums = {};
  };

  // What an answer that was made from this verdict adds, apart from its hit or miss. `spared`
  // says that its caller would otherwise have tuned.
  static Sums Of(const v1::Answer& answer, const v1::Verdict& verdict, bool spared);

  Entry Prepare(const ProblemInstance& instance, const Sums& sums);
  void Add(const Entry& entry);
  void Add(const ProblemInstance& instance, const Sums& sums);

  // Fills in the operations, and the sums of their tunes, hits and misses.
  void Describe(v1::GetStatsResponse& stats) const;

 private:
  using Name = std::tuple<std::string, std::string, std::string>;  // Operation, device and family.

  Sums& RowOf(const ProblemInstance& instance);  // Needs mutex_.

  mutable std::mutex mutex_;
  std::map<Name, Sums, std::less<>> rows_;  // Guarded by mutex_.
};

}  // namespace hone::server
