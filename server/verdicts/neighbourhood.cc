#include "server/verdicts/neighbourhood.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace hone::server {
namespace {

float LogOf(int64_t size) { return std::log2(static_cast<float>(std::max<int64_t>(size, 1))); }

}  // namespace

void Neighbourhood::Hear(const storage::Record& verdict, bool has_come) {
  const v1::Verdict head = verdict.Head();
  const std::lock_guard lock(news_mutex_);
  std::optional<Newcomer>& news = news_[verdict.id()] = std::nullopt;
  if (has_come) news = {verdict.setting(), {head.sizes().begin(), head.sizes().end()}};
}

void Neighbourhood::Add(const storage::Member& member) {
  Resident resident{.setting = member.setting};
  if (member.sizes.size() != rank_ || member.key.size() != resident.key.size()) return;
  std::ranges::copy(member.key, resident.key.begin());
  residents_.push_back(resident);
  for (const int64_t size : member.sizes) log_sizes_.push_back(LogOf(size));
}

// What it has heard of may also have been read, so that is first taken out.
void Neighbourhood::CatchUp() {
  if (!std::exchange(has_read_, true))
    store_.ForEachMember(region_, std::bind_front(&Neighbourhood::Add, this));
  std::unique_lock lock(news_mutex_);
  const auto news = std::exchange(news_, {});
  lock.unlock();
  for (size_t i = news.empty() ? 0 : residents_.size(); i-- > 0;) {
    if (!news.contains(residents_[i].id())) continue;
    residents_[i] = residents_.back();
    residents_.pop_back();
    std::ranges::copy(std::span(log_sizes_).last(rank_), log_sizes_.data() + (i * rank_));
    log_sizes_.resize(residents_.size() * rank_);
  }
  for (const auto& [key, newcomer] : news) {
    if (newcomer) Add({key, newcomer->setting, newcomer->sizes});
  }
  bytes_ = residents_.size() * (sizeof(Resident) + (rank_ * sizeof(float)));
}

// The key breaks ties, so that the answer does not depend on the order of arrival.
std::vector<std::string> Neighbourhood::NearestKeys(std::span<const int64_t> sizes, size_t count,
                                                    std::optional<uint64_t> setting) {
  std::vector<float> wanted(sizes.size());
  std::ranges::transform(sizes, wanted.begin(), LogOf);
  std::vector<std::pair<float, std::string_view>> nearest;
  float farthest = std::numeric_limits<float>::max();
  const std::lock_guard lock(mutex_);
  CatchUp();
  for (size_t i = 0; i < residents_.size(); ++i) {
    float distance = 0;
    for (size_t j = 0; j < rank_; ++j)
      distance += std::abs(log_sizes_[(i * rank_) + j] - wanted[j]);
    if (distance > farthest || (setting && residents_[i].setting != setting)) continue;
    const std::pair found(distance, residents_[i].id());
    nearest.insert(std::ranges::upper_bound(nearest, found), found);
    if (nearest.size() > count) nearest.pop_back();
    if (nearest.size() == count) farthest = nearest.back().first;
  }
  const auto keys = std::views::values(nearest);
  return {keys.begin(), keys.end()};
}

// A store checks a verdict, but not what points to it.
std::vector<storage::VerdictPtr> Neighbourhood::Nearest(std::span<const int64_t> sizes,
                                                        size_t count,
                                                        std::optional<uint64_t> setting) {
  std::vector<storage::VerdictPtr> verdicts;
  for (const std::string& key : NearestKeys(sizes, count, setting)) {
    storage::VerdictPtr verdict = store_.Latest(key);
    if (!verdict || verdict->form() != region_.form || (setting && verdict->setting() != setting))
      continue;
    const v1::Verdict head = verdict->Head();
    if (region_.Holds(verdict->setting(), std::span(head.sizes().data(), head.sizes_size())))
      verdicts.push_back(std::move(verdict));
  }
  return verdicts;
}

}  // namespace hone::server
