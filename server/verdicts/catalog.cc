#include "server/verdicts/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/hash.h"
#include "tuning/problem/anchor.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

constexpr size_t kNeighbours = 3;
constexpr int kHintsEach = 2;
constexpr size_t kPredictedFrom = 6;  // Of a prediction.
constexpr size_t kSettings = 32;      // Under which one problem may have been tuned.
constexpr size_t kEmptyBytes = 1024;  // What a neighbourhood counts for, beside its verdicts.

template <typename Sizes>
std::string BucketId(const std::string& form, const Sizes& sizes, uint64_t setting,
                     v1::Level level) {
  if (sizes.empty() || level == v1::LEVEL_FULL) return "";
  std::string text = fmt::format("{}\n{}\n{}", form, setting, static_cast<int>(level));
  for (const int64_t size : sizes)
    fmt::format_to(std::back_inserter(text), " {}", Anchor(size, level));
  return Hash(text);
}

template <typename Sizes>
storage::Region RegionOfBucket(uint64_t form, const Sizes& sizes, uint64_t setting,
                               v1::Level level) {
  storage::Region region{form, setting};
  for (const int64_t size : sizes) {
    region.least.push_back(LeastOfAnchor(size, level));
    region.most.push_back(Anchor(size, level));
  }
  return region;
}

std::string RegionId(const storage::Region& region) {
  return fmt::format("{} {} {} to {}", region.form, region.setting.value_or(0),
                     fmt::join(region.least, " "), fmt::join(region.most, " "));
}

uint64_t FormOf(const ProblemInstance& instance) {
  return storage::Record::FormOf(instance.key().owner(), instance.form(), instance.sizes().size());
}

std::vector<v1::Verdict> Wholes(const std::vector<storage::VerdictPtr>& records) {
  std::vector<v1::Verdict> wholes(records.size());
  std::ranges::transform(records, wholes.begin(), &storage::Record::Whole);
  return wholes;
}

}  // namespace

std::string BucketOf(const ProblemInstance& instance, v1::Level level) {
  return BucketId(instance.form(), instance.sizes(), storage::Record::SettingOf(instance.key()),
                  level);
}

Catalog::Catalog(storage::Store& store)
    : store_(store), subscription_(store.Listen(std::bind_front(&Catalog::Follow, this))) {}

// A key's revisions have the same sizes.
void Catalog::Follow(const storage::VerdictPtr& before, const storage::VerdictPtr& after) {
  if ((before == nullptr) == (after == nullptr)) return;
  const storage::Record& verdict = after ? *after : *before;
  const v1::Verdict head = verdict.Head();
  std::vector<storage::Region> regions = {{verdict.form()}};
  for (const v1::Level level : {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE})
    regions.push_back(RegionOfBucket(verdict.form(), head.sizes(), verdict.setting(), level));
  const std::lock_guard lock(mutex_);
  for (const storage::Region& region : regions) {
    if (const auto* const known = regions_.Find(RegionId(region)))
      (*known)->Hear(verdict, after != nullptr);
  }
}

std::vector<storage::VerdictPtr> Catalog::Nearest(const ProblemInstance& instance, size_t count,
                                                  std::optional<uint64_t> setting,
                                                  std::optional<storage::Region> region) const {
  if (!region) region = {FormOf(instance)};
  const std::string name = RegionId(*region);
  std::unique_lock lock(mutex_);
  if (regions_.Find(name) == nullptr)
    regions_.Put(name, std::make_shared<Neighbourhood>(store_, *region, instance.sizes().size()),
                 kEmptyBytes);
  const std::shared_ptr<Neighbourhood> neighbourhood = *regions_.Find(name);
  lock.unlock();
  std::vector<storage::VerdictPtr> nearest =
      neighbourhood->Nearest(instance.sizes(), count, setting);
  lock.lock();
  // One that has been dropped meanwhile has missed its news.
  if (const auto* const kept = regions_.Find(name); kept != nullptr && *kept == neighbourhood)
    regions_.Put(name, neighbourhood, kEmptyBytes + neighbourhood->bytes());
  return nearest;
}

std::vector<storage::VerdictPtr> Catalog::InBucket(const ProblemInstance& instance,
                                                   v1::Level level) const {
  return InBucket(instance, level, storage::Record::SettingOf(instance.key()));
}

std::vector<storage::VerdictPtr> Catalog::InBucket(const ProblemInstance& instance, v1::Level level,
                                                   uint64_t setting) const {
  if (instance.sizes().empty() || level == v1::LEVEL_FULL) return {};
  return Nearest(instance, kNeighbours, setting,
                 RegionOfBucket(FormOf(instance), instance.sizes(), setting, level));
}

std::vector<storage::VerdictPtr> Catalog::Stale(const ProblemInstance& instance,
                                                v1::Level level) const {
  std::vector<storage::VerdictPtr> nearest = Nearest(instance, kSettings);
  const std::string bucket = BucketOf(instance, level);
  std::erase_if(nearest, [&](const storage::VerdictPtr& verdict) {
    const v1::Verdict whole = verdict->Whole();
    const v1::Key key = UnderDriverOf(whole.key(), instance.key());
    if (key.id() == verdict->id()) return true;
    if (bucket.empty()) return key.id() != instance.key().id();
    return BucketId(whole.form(), whole.sizes(), storage::Record::SettingOf(key), level) != bucket;
  });
  return nearest;
}

std::vector<v1::Strategy> Catalog::Hints(const ProblemInstance& instance) const {
  std::vector<v1::Verdict> nearest = Wholes(Nearest(instance, 4 * kNeighbours));
  std::erase_if(nearest, [&](const v1::Verdict& verdict) {
    return verdict.key().environment().kind() != instance.environment().kind();
  });
  nearest.resize(std::min(nearest.size(), kNeighbours));

  std::vector<v1::Strategy> hints;
  for (int place = 0; place < kHintsEach; ++place) {
    for (const v1::Verdict& verdict : nearest) {
      if (place < verdict.ranking_size()) hints.push_back(verdict.ranking(place).strategy());
    }
  }
  return hints;
}

std::vector<Prediction> Catalog::Predictions(const ProblemInstance& instance) const {
  const uint64_t setting = storage::Record::SettingOf(instance.key());
  const std::vector<storage::VerdictPtr> nearest = Nearest(instance, kPredictedFrom, setting);
  std::vector<VerdictSummaryPtr> summaries;
  const std::lock_guard digesting(summaries_mutex_);
  for (const storage::VerdictPtr& verdict : nearest) {
    const auto* const known = summaries_.Find(verdict->id());
    const bool fresh = known != nullptr && known->first == verdict;
    summaries.push_back(fresh ? known->second
                              : std::make_shared<VerdictSummary>(instance, verdict->Whole()));
    if (!fresh) summaries_.Put(verdict->id(), {verdict, summaries.back()});
  }
  return Predict(instance, summaries);
}

std::string Catalog::WhyMissed(const ProblemInstance& instance, v1::Level level) const {
  const std::vector<storage::VerdictPtr> bucket = InBucket(instance, level);
  const std::vector<v1::Verdict> nearest = Wholes(Nearest(instance, kSettings));
  if (nearest.empty()) return "nothing of this type and layout has been tuned";

  std::string changes;
  for (const v1::Verdict& verdict : nearest) {
    if (ProblemText(verdict.key().problem()) != ProblemText(instance.problem())) continue;
    const std::string these = Changes(verdict.key(), instance.key());
    if (changes.empty() || std::ranges::count(these, ';') < std::ranges::count(changes, ';'))
      changes = these;
  }
  if (!changes.empty()) return fmt::format("it was tuned, but the key has changed ({})", changes);
  if (!bucket.empty())
    return fmt::format("it has not been tuned itself; a look-up gets the verdict of {}",
                       bucket.front()->Head().label());
  changes = Changes(nearest.front().key(), instance.key());
  return fmt::format("nothing in its bucket has been tuned; the nearest is {}{}",
                     nearest.front().label(), changes.empty() ? "" : " (" + changes + ")");
}

}  // namespace hone::server
