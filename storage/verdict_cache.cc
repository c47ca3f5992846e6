#include "storage/verdict_cache.h"

#include <algorithm>
#include <ranges>

namespace hone::storage {

VerdictCache::VerdictCache(std::optional<Readers> readers, const std::vector<VerdictPtr>& held,
                           int64_t count, Complain complain)
    : complain_(std::move(complain)), count_(count), readers_(std::move(readers)) {
  entries_.reserve(held.size());
  for (const VerdictPtr& verdict : held) entries_[verdict->id()].stored.verdict = verdict;
}

std::optional<StoredVerdict> VerdictCache::Recall(const std::string& key, bool keeps) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return readers_ ? std::nullopt : std::optional(StoredVerdict{});
  if (keeps) found->second.asked = ++questions_;
  return found->second.stored;
}

// Trim waits for the reader, so no change can come and go between the read and its entry.
StoredVerdict VerdictCache::Get(const std::string& key, bool keeps) {
  if (std::optional<StoredVerdict> held = Recall(key, keeps)) return *std::move(held);
  const std::lock_guard reading(of_keys_mutex_);
  if (!readers_) return Recall(key, keeps).value_or(StoredVerdict{});
  Damages damages;
  const StatusOr<VerdictPtr> read = ReadVerdict(readers_->of_keys, key, damages);
  complain_(read.status(), damages);
  if (read.ok() && keeps) {
    const std::lock_guard lock(mutex_);
    entries_.try_emplace(key, Entry{{*read}});
  }
  return Recall(key, keeps).value_or(StoredVerdict{read.value_or(nullptr)});
}

// It comes before the file is read, so that what is written meanwhile is in one of the two.
VerdictCache::Unfiled VerdictCache::UnfiledOnes(std::optional<uint64_t> form) const {
  Unfiled unfiled;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    const auto& [verdict, unsaved_reason] = entry.stored;
    if ((!readers_ || !unsaved_reason.empty()) && (!form || !verdict || verdict->form() == form))
      unfiled[key] = verdict;
  }
  return unfiled;
}

void VerdictCache::ForEachHead(const std::function<void(const v1::Verdict& head)>& visit) {
  const std::lock_guard reading(of_all_mutex_);
  const Unfiled unfiled = UnfiledOnes();
  for (const VerdictPtr& verdict : std::views::values(unfiled)) {
    if (verdict) visit(verdict->Head());
  }
  if (!readers_) return;
  Damages damages;
  const Status status = ReadHeads(readers_->of_all, damages, [&](const v1::Verdict& head) {
    if (!unfiled.contains(head.key().id())) visit(head);
  });
  complain_(status, damages);
  for (const Damage& damage : damages) {
    const VerdictPtr verdict = Peek(damage.name).verdict;
    if (verdict && !unfiled.contains(damage.name)) visit(verdict->Head());
  }
}

void VerdictCache::ForEachMember(const Region& region,
                                 const std::function<void(const Member&)>& visit) {
  const std::lock_guard reading(of_keys_mutex_);
  const Unfiled unfiled = UnfiledOnes(region.form);
  for (const auto& [key, verdict] : unfiled) {
    if (!verdict) continue;
    const v1::Verdict head = verdict->Head();
    const std::span sizes(head.sizes().data(), head.sizes_size());
    if (region.Holds(verdict->setting(), sizes)) visit({key, verdict->setting(), sizes});
  }
  const auto unless_changed = [&](const Member& member) {
    if (unfiled.empty() || !unfiled.contains(std::string(member.key))) visit(member);
  };
  if (readers_) complain_(ReadMembers(readers_->of_keys, region, unless_changed), {});
}

std::vector<VerdictPtr> VerdictCache::Held(
    const std::function<bool(const Record&)>& is_wanted) const {
  std::vector<VerdictPtr> held;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : std::views::values(entries_)) {
    if (entry.stored.verdict && is_wanted(*entry.stored.verdict))
      held.push_back(entry.stored.verdict);
  }
  return held;
}

bool VerdictCache::Swap(const std::string& key, const VerdictPtr& expected, VerdictPtr verdict) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if ((found == entries_.end() ? nullptr : found->second.stored.verdict) != expected) return false;
  count_ += (verdict ? 1 : 0) - (expected ? 1 : 0);
  entries_[key] = {{std::move(verdict), "it is being written"}, ++questions_};
  return true;
}

void VerdictCache::NoteWrite(const std::string& key, const VerdictPtr& verdict,
                             std::string unsaved_reason) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.stored.verdict != verdict) return;
  found->second.stored.unsaved_reason = std::move(unsaved_reason);
  if (!verdict && !readers_) entries_.erase(found);
}

// It takes an eighth more than it must, so that it seldom has to look through them all.
std::vector<VerdictPtr> VerdictCache::Trim(size_t most) {
  const std::scoped_lock lock(of_keys_mutex_, mutex_);
  if (!readers_ || entries_.size() <= most) return {};
  std::vector<decltype(entries_)::iterator> idle;
  for (auto place = entries_.begin(); place != entries_.end(); ++place) {
    const auto& [verdict, unsaved_reason] = place->second.stored;
    if (unsaved_reason.empty() && (!verdict || (verdict.use_count() == 1 && !verdict->pinned())))
      idle.push_back(place);
  }
  const auto end =
      idle.begin() + static_cast<int64_t>(std::min(idle.size(), entries_.size() - most + most / 8));
  std::ranges::nth_element(idle, end, {}, [](const auto& place) { return place->second.asked; });
  std::vector<VerdictPtr> dropped;
  for (const auto& place : std::span(idle.begin(), end)) {
    if (VerdictPtr& verdict = place->second.stored.verdict) dropped.push_back(std::move(verdict));
    entries_.erase(place);
  }
  return dropped;
}

void VerdictCache::CloseReaders() {
  const std::scoped_lock lock(of_all_mutex_, of_keys_mutex_, mutex_);
  readers_.reset();
}

}  // namespace hone::storage
