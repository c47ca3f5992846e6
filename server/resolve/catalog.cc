#include "server/resolve/catalog.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/hash.h"
#include "tuning/anchor.h"
#include "tuning/text.h"

namespace hone {
namespace {

constexpr size_t kNeighbours = 3;
constexpr int kHintsEach = 2;

template <typename Sizes>
std::string BucketId(const std::string& form, const Sizes& sizes, const std::string& setting,
                     v1::Level level) {
  if (sizes.empty() || level == v1::LEVEL_FULL) return "";
  std::string text = fmt::format("{}\n{}\n{}", form, setting, static_cast<int>(level));
  for (const int64_t size : sizes)
    fmt::format_to(std::back_inserter(text), " {}", Anchor(size, level));
  return Hash(text);
}

// A family's later version may count other sizes.
std::string FormId(const std::string& form, size_t sizes) {
  return fmt::format("{} {}", form, sizes);
}

float LogOf(int64_t size) { return std::log2(static_cast<float>(std::max<int64_t>(size, 1))); }

}  // namespace

std::string BucketOf(const Subject& subject, v1::Level level) {
  return BucketId(subject.form(), subject.sizes(), SettingText(subject.key()), level);
}

Catalog::Catalog(const std::vector<StoredVerdict>& stored) {
  for (const StoredVerdict& latest : stored) Shelve(latest.verdict, false);
}

void Catalog::Add(const VerdictPtr& verdict) { Shelve(verdict, verdict->revision() > 1); }

void Catalog::Shelve(const VerdictPtr& verdict, bool may_replace) {
  const std::string setting = SettingText(verdict->key());
  const auto put = [&](Shelf& shelf) {
    const auto same_key = [&](const VerdictPtr& other) {
      return other->key().id() == verdict->key().id();
    };
    const auto earlier =
        may_replace ? std::ranges::find_if(shelf.verdicts, same_key) : shelf.verdicts.end();
    if (earlier != shelf.verdicts.end()) {
      *earlier = verdict;
      return;
    }
    shelf.verdicts.push_back(verdict);
    for (const int64_t size : verdict->sizes()) shelf.log_sizes.push_back(LogOf(size));
  };
  const std::lock_guard lock(mutex_);
  put(forms_[FormId(verdict->form(), verdict->sizes_size())]);
  for (const v1::Level level : {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE}) {
    if (!verdict->sizes().empty())
      put(buckets_[BucketId(verdict->form(), verdict->sizes(), setting, level)]);
  }
}

std::vector<VerdictPtr> Catalog::InBucket(const Subject& subject, v1::Level level) const {
  const std::string bucket = BucketOf(subject, level);
  const std::shared_lock lock(mutex_);
  const auto shelf = buckets_.find(bucket);
  return shelf == buckets_.end() ? std::vector<VerdictPtr>()
                                 : shelf->second.Nearest(subject, kNeighbours);
}

std::vector<v1::Strategy> Catalog::Hints(const Subject& subject) const {
  const std::shared_lock lock(mutex_);
  const auto shelf = forms_.find(FormId(subject.form(), subject.sizes().size()));
  if (shelf == forms_.end()) return {};
  std::vector<VerdictPtr> nearest = shelf->second.Nearest(subject, 4 * kNeighbours);
  std::erase_if(nearest, [&](const VerdictPtr& verdict) {
    return verdict->key().environment().kind() != subject.environment().kind();
  });
  nearest.resize(std::min(nearest.size(), kNeighbours));

  std::vector<v1::Strategy> hints;
  for (int place = 0; place < kHintsEach; ++place) {
    for (const VerdictPtr& verdict : nearest) {
      if (place < verdict->ranking_size()) hints.push_back(verdict->ranking(place).strategy());
    }
  }
  return hints;
}

std::string Catalog::WhyMissed(const Subject& subject, v1::Level level) const {
  const std::vector<VerdictPtr> bucket = InBucket(subject, level);
  const std::shared_lock lock(mutex_);
  const auto shelf = forms_.find(FormId(subject.form(), subject.sizes().size()));
  if (shelf == forms_.end()) return "nothing of this type and layout has been tuned";

  const std::vector<VerdictPtr> nearest = shelf->second.Nearest(subject, 32);
  std::string changes;
  for (const VerdictPtr& verdict : nearest) {
    if (ProblemText(verdict->key().problem()) != ProblemText(subject.problem())) continue;
    const std::string these = Changes(verdict->key(), subject.key());
    if (changes.empty() || std::ranges::count(these, ';') < std::ranges::count(changes, ';'))
      changes = these;
  }
  if (!changes.empty()) return fmt::format("it was tuned, but the key has changed ({})", changes);
  if (!bucket.empty())
    return fmt::format("it has not been tuned itself; a look-up gets the verdict of {}",
                       bucket.front()->label());
  changes = Changes(nearest.front()->key(), subject.key());
  return fmt::format("nothing in its bucket has been tuned; the nearest is {}{}",
                     nearest.front()->label(), changes.empty() ? "" : " (" + changes + ")");
}

std::vector<VerdictPtr> Catalog::Shelf::Nearest(const Subject& subject, size_t count) const {
  std::vector<float> wanted;
  for (const int64_t size : subject.sizes()) wanted.push_back(LogOf(size));
  std::vector<std::pair<float, size_t>> distances(verdicts.size());
  for (size_t i = 0; i < verdicts.size(); ++i) {
    distances[i].second = i;
    for (size_t j = 0; j < wanted.size(); ++j)
      distances[i].first += std::abs(log_sizes[i * wanted.size() + j] - wanted[j]);
  }
  // The key breaks ties, so that the answer does not depend on the order of arrival.
  const auto end =
      distances.begin() + static_cast<std::ptrdiff_t>(std::min(count, distances.size()));
  std::ranges::partial_sort(distances, end, [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first
                              : verdicts[a.second]->key().id() < verdicts[b.second]->key().id();
  });
  std::vector<VerdictPtr> nearest;
  for (auto entry = distances.begin(); entry != end; ++entry)
    nearest.push_back(verdicts[entry->second]);
  return nearest;
}

}  // namespace hone
