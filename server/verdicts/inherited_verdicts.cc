#include "server/verdicts/inherited_verdicts.h"

#include <algorithm>
#include <ranges>

#include "tuning/problem/text.h"

namespace hone::server {
namespace {

// Only a pin outlasts a change of this: the driver, and how many of the CPU's threads it had.
std::string PlatformOf(const v1::Key& key) {
  const auto& versions = key.environment().versions();
  return fmt::format("{} {}", versions.contains("driver") ? versions.at("driver") : "",
                     key.environment().processors());
}

// The versions that remain are chosen by settings, and name no software.
v1::Key WithoutSoftware(v1::Key key) {
  key.clear_candidates();
  if (key.environment().kind() != v1::DEVICE_KIND_GPU)
    key.mutable_environment()->clear_processors();
  auto& versions = *key.mutable_environment()->mutable_versions();
  for (const auto& [name, version] : std::exchange(versions, {})) {
    if (name == "options" || name == "serving" || name == "cards") versions[name] = version;
  }
  return key;
}

std::string LineageOf(const v1::Key& key) { return IdOf(WithoutSoftware(key)); }

std::string LastingSettingOf(const v1::Key& key) {
  return SettingText(WithoutSoftware(key)) + '\n' + PlatformOf(key);
}

}  // namespace

InheritedVerdicts::InheritedVerdicts(storage::Store& store, bool frozen)
    : store_(store),
      frozen_(frozen),
      subscription_(store.Listen(std::bind_front(&InheritedVerdicts::Follow, this))) {}

void InheritedVerdicts::Follow(const storage::VerdictPtr& before,
                               const storage::VerdictPtr& after) {
  const auto lasts = [&](const storage::VerdictPtr& verdict) {
    return verdict && (frozen_ || verdict->pinned());
  };
  if (!lasts(before) && !lasts(after)) return;
  const v1::Verdict whole = (after ? after : before)->Whole();
  const std::string lineage = LineageOf(whole.key());
  const std::lock_guard lock(mutex_);
  if (lasts(before)) {
    const auto [first, last] = lineages_.equal_range(lineage);
    lineages_.erase(
        std::find_if(first, last, [&](const auto& kin) { return kin.second.verdict == before; }));
  }
  if (lasts(after)) {
    lineages_.emplace(lineage, Entry{after, PlatformOf(whole.key()), whole.created_unix_seconds()});
    if (frozen_) settings_[LastingSettingOf(whole.key())].insert(after->setting());
  }
  ++changes_;
}

storage::VerdictPtr InheritedVerdicts::Find(const v1::Key& key,
                                            const std::string& definition) const {
  if (changes_ == 0) return nullptr;
  const std::string lineage = LineageOf(key);
  std::vector<Entry> kin;
  {
    const std::lock_guard lock(mutex_);
    const auto [first, last] = lineages_.equal_range(lineage);
    for (const Entry& entry : std::views::values(std::ranges::subrange(first, last))) {
      if (entry.verdict->id() != key.id() &&
          (entry.verdict->pinned() || entry.platform == PlatformOf(key)))
        kin.push_back(entry);
    }
  }
  std::erase_if(kin, [&](const Entry& entry) { return !IsOf(*entry.verdict, definition); });
  const auto rank = [](const Entry& entry) {
    return std::tuple(entry.verdict->pinned(), entry.created, entry.verdict->id());
  };
  return kin.empty() ? nullptr : std::ranges::max(kin, {}, rank).verdict;
}

std::vector<uint64_t> InheritedVerdicts::EarlierSettings(const v1::Key& key) const {
  if (!frozen_) return {};
  const std::string lasting = LastingSettingOf(key);
  const uint64_t own = storage::Record::SettingOf(key);
  std::vector<uint64_t> others;
  const std::lock_guard lock(mutex_);
  if (const auto found = settings_.find(lasting); found != settings_.end())
    std::ranges::remove_copy(found->second, std::back_inserter(others), own);
  return others;
}

bool InheritedVerdicts::IsOf(const storage::Record& verdict, const std::string& definition) const {
  std::unique_lock lock(mutex_);
  if (const std::string* const known = definitions_.Find(verdict.id())) return *known == definition;
  lock.unlock();
  const std::string its = store_.PlansOf(verdict.id()).definition();
  lock.lock();
  definitions_.Put(verdict.id(), its);
  return its == definition;
}

}  // namespace hone::server
