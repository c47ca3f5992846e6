#include "server/verdicts/catalog.h"

#include <algorithm>
#include <cmath>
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

template <typename Sizes>
std::string BucketId(const std::string& form, const Sizes& sizes, uint64_t setting,
                     v1::Level level) {
  if (sizes.empty() || level == v1::LEVEL_FULL) return "";
  std::string text = fmt::format("{}\n{}\n{}", form, setting, static_cast<int>(level));
  for (const int64_t size : sizes)
    fmt::format_to(std::back_inserter(text), " {}", Anchor(size, level));
  return Hash(text);
}

// A family's later version may count other sizes.
std::string FormId(const std::string& owner, const std::string& form, size_t sizes) {
  return fmt::format("{}\n{} {}", owner, form, sizes);
}

std::string FormId(const ProblemInstance& instance) {
  return FormId(instance.key().owner(), instance.form(), instance.sizes().size());
}

float LogOf(int64_t size) { return std::log2(static_cast<float>(std::max<int64_t>(size, 1))); }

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
    : subscription_(store.Listen(std::bind_front(&Catalog::Follow, this))) {}

void Catalog::Follow(const storage::VerdictPtr& before, const storage::VerdictPtr& after) {
  const auto change = [&](const storage::VerdictPtr& out, const storage::VerdictPtr& in) {
    const storage::Record& record = in ? *in : *out;
    const v1::Verdict head = record.Head();
    const auto put = [&](auto& groups, const std::string& id) {
      const auto group = groups.try_emplace(id).first;
      group->second.Put(out, in, head);
      if (group->second.verdicts.empty()) groups.erase(group);
    };
    put(forms_, FormId(head.key().owner(), head.form(), head.sizes_size()));
    if (head.sizes().empty()) return;
    for (const v1::Level level : {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE})
      put(buckets_, BucketId(head.form(), head.sizes(), record.setting(), level));
  };
  const std::lock_guard lock(mutex_);
  if (before) change(before, nullptr);
  if (after) change(nullptr, after);
}

// The last takes the place of one that is removed.
void Catalog::Group::Put(const storage::VerdictPtr& out, const storage::VerdictPtr& in,
                         const v1::Verdict& head) {
  if (in) {
    verdicts.push_back(in);
    for (const int64_t size : head.sizes()) log_sizes.push_back(LogOf(size));
    return;
  }
  const auto place = std::ranges::find(verdicts, out);
  const auto last = log_sizes.end() - head.sizes_size();
  std::move(last, log_sizes.end(),
            log_sizes.begin() + (place - verdicts.begin()) * head.sizes_size());
  log_sizes.erase(last, log_sizes.end());
  *place = verdicts.back();
  verdicts.pop_back();
}

std::vector<storage::VerdictPtr> Catalog::InBucket(const ProblemInstance& instance,
                                                   v1::Level level) const {
  return InBucket(instance, level, storage::Record::SettingOf(instance.key()));
}

std::vector<storage::VerdictPtr> Catalog::InBucket(const ProblemInstance& instance, v1::Level level,
                                                   uint64_t setting) const {
  const std::string bucket = BucketId(instance.form(), instance.sizes(), setting, level);
  const std::shared_lock lock(mutex_);
  const auto group = buckets_.find(bucket);
  return group == buckets_.end() ? std::vector<storage::VerdictPtr>()
                                 : group->second.Nearest(instance, kNeighbours);
}

std::vector<storage::VerdictPtr> Catalog::Stale(const ProblemInstance& instance,
                                                v1::Level level) const {
  std::shared_lock lock(mutex_);
  const auto group = forms_.find(FormId(instance));
  if (group == forms_.end()) return {};
  std::vector<storage::VerdictPtr> nearest = group->second.Nearest(instance, kSettings);
  lock.unlock();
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
  const std::shared_lock lock(mutex_);
  const auto group = forms_.find(FormId(instance));
  if (group == forms_.end()) return {};
  std::vector<v1::Verdict> nearest = Wholes(group->second.Nearest(instance, 4 * kNeighbours));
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
  std::shared_lock lock(mutex_);
  const auto group = forms_.find(FormId(instance));
  if (group == forms_.end()) return {};
  std::vector<storage::VerdictPtr> nearest = group->second.Nearest(instance, 8 * kPredictedFrom);
  lock.unlock();
  std::erase_if(nearest,
                [&](const storage::VerdictPtr& verdict) { return verdict->setting() != setting; });
  nearest.resize(std::min(nearest.size(), kPredictedFrom));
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
  const std::shared_lock lock(mutex_);
  const auto group = forms_.find(FormId(instance));
  if (group == forms_.end()) return "nothing of this type and layout has been tuned";

  const std::vector<v1::Verdict> nearest = Wholes(group->second.Nearest(instance, kSettings));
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

std::vector<storage::VerdictPtr> Catalog::Group::Nearest(const ProblemInstance& instance,
                                                         size_t count) const {
  std::vector<float> wanted;
  for (const int64_t size : instance.sizes()) wanted.push_back(LogOf(size));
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
                              : verdicts[a.second]->id() < verdicts[b.second]->id();
  });
  std::vector<storage::VerdictPtr> nearest;
  for (auto entry = distances.begin(); entry != end; ++entry)
    nearest.push_back(verdicts[entry->second]);
  return nearest;
}

}  // namespace hone::server
