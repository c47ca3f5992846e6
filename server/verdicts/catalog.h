#pragma once

#include <memory>
#include <mutex>

#include "base/lru_cache.h"
#include "server/verdicts/neighbourhood.h"
#include "tuning/search/prediction.h"

namespace hone::server {

// The bucket of a problem at a level; empty if it has none.
std::string BucketOf(const ProblemInstance& instance, v1::Level level);

// Finds the verdicts that are near a problem, in its own namespace. Thread-safe.
class Catalog {
 public:
  // It follows the store, which must outlive it.
  explicit Catalog(storage::Store& store);

  // The verdicts of the problem's bucket, nearest first; a few at most.
  std::vector<storage::VerdictPtr> InBucket(const ProblemInstance& instance, v1::Level level) const;

  // The same among those of another Record::setting.
  std::vector<storage::VerdictPtr> InBucket(const ProblemInstance& instance, v1::Level level,
                                            uint64_t setting) const;

  // Those that would be the problem's own or in its bucket, but for their driver; nearest first.
  std::vector<storage::VerdictPtr> Stale(const ProblemInstance& instance, v1::Level level) const;

  // What won for the nearest problems of the same form, on any device, best first.
  std::vector<v1::Strategy> Hints(const ProblemInstance& instance) const;

  // From the nearest verdicts of the same form and setting.
  std::vector<Prediction> Predictions(const ProblemInstance& instance) const;

  // Why a problem has no verdict of its own, for a person to read.
  std::string WhyMissed(const ProblemInstance& instance, v1::Level level) const;

 private:
  static constexpr size_t kMaxBytes = 64 << 20;  // Of the neighbourhoods: a million verdicts.

  // Among those of its form, or of the region if it is given one.
  std::vector<storage::VerdictPtr> Nearest(const ProblemInstance& instance, size_t count,
                                           std::optional<uint64_t> setting = {},
                                           std::optional<storage::Region> region = {}) const;
  void Follow(const storage::VerdictPtr& before, const storage::VerdictPtr& after);

  const storage::Store& store_;
  mutable std::mutex mutex_;
  mutable LruCache<std::shared_ptr<Neighbourhood>> regions_{kMaxBytes};  // Guarded by mutex_.
  mutable std::mutex summaries_mutex_;
  mutable LruCache<std::pair<storage::VerdictPtr, VerdictSummaryPtr>> summaries_{1024};
  const storage::Store::Subscription subscription_;
};

}  // namespace hone::server
