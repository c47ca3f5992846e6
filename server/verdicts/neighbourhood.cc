#include "server/verdicts/neighbourhood.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "tuning/problem/anchor.h"

namespace hone::server {
namespace {

float LogOf(int64_t size) {
  return size > 0 ? std::log2(static_cast<float>(size)) : -1e-3F;  // Zero has its own bucket.
}

// Along one size, in logarithms.
struct Axis {
  float wanted;
  float least = -INFINITY;
  float most = INFINITY;
};

Axis AxisOf(int64_t size, std::optional<v1::Level> bucket) {
  if (!bucket) return {LogOf(size)};
  const int64_t anchor = Anchor(size, *bucket);
  int64_t least = size;
  for (int64_t step = int64_t{1} << 62; step > 0; step /= 2) {
    if (least >= step && Anchor(least - step, *bucket) == anchor) least -= step;
  }
  return {LogOf(size), LogOf(least), LogOf(anchor)};
}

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
    store_.ForEachMember(form_, std::bind_front(&Neighbourhood::Add, this));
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
std::vector<std::string> Neighbourhood::NearestKeys(const Search& search) {
  std::vector<Axis> axes;
  for (const int64_t size : search.sizes) axes.push_back(AxisOf(size, search.bucket));
  std::vector<std::pair<float, std::string_view>> nearest;
  float farthest = std::numeric_limits<float>::max();
  const std::lock_guard lock(mutex_);
  CatchUp();
  for (size_t i = 0; i < residents_.size(); ++i) {
    float distance = 0;
    for (size_t j = 0; j < rank_ && distance <= farthest; ++j) {
      const float size = log_sizes_[(i * rank_) + j];
      const auto& [wanted, least, most] = axes[j];
      distance += least <= size && size <= most ? std::abs(size - wanted) : INFINITY;
    }
    if (distance > farthest || (search.setting && residents_[i].setting != search.setting))
      continue;
    const std::pair found(distance, residents_[i].id());
    nearest.insert(std::ranges::upper_bound(nearest, found), found);
    if (nearest.size() > search.count) nearest.pop_back();
    if (nearest.size() == search.count) farthest = nearest.back().first;
  }
  const auto keys = std::views::values(nearest);
  return {keys.begin(), keys.end()};
}

// A store checks a verdict, but not what points to it.
std::vector<storage::VerdictPtr> Neighbourhood::Nearest(const Search& search) {
  std::vector<storage::VerdictPtr> verdicts;
  for (const std::string& key : NearestKeys(search)) {
    storage::VerdictPtr verdict = store_.Latest(key);
    if (verdict && verdict->form() == form_ &&
        verdict->setting() == search.setting.value_or(verdict->setting()))
      verdicts.push_back(std::move(verdict));
  }
  return verdicts;
}

}  // namespace hone::server
