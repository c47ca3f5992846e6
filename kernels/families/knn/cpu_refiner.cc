#include "kernels/families/knn/cpu_refiner.h"

#include <algorithm>

namespace hone::kernels::knn {

// The best groups come first, which mostly raises the bar above all the others.
void CpuRefiner::WriteNearest(i64 index, const CpuQuery& query, const float* scores) {
  nearest_.clear();
  bar_ = {};
  RankGroups(scores);
  for (const Key group : groups_) Examine(group, query);
  if (std::ssize(nearest_) >= search_.k) RaiseBar(query);
  if (const int groups = search_.groups();
      std::ssize(groups_) < groups && ValueOfKey(groups_.back()) <= bar_.tying) {
    for (int group = 0; group < groups; ++group) {
      if (scores[group] > bar_.tying) continue;
      if (const Key key = KeyOfGroup(scores[group], group); key > groups_.back())
        Examine(key, query);
    }
  }
  std::ranges::sort(nearest_);
  for (i64 i = 0; i < search_.k; ++i)
    WriteNeighbour(metric_, search_, index, i, i < std::ssize(nearest_) ? nearest_[i] : kNoKey);
}

void CpuRefiner::WriteDistances(i64 index, const CpuQuery& query) {
  if (!loops_.convert(search_, index, query, notes_)) return;
  const float sign = metric_ == Metric::kDot ? -1 : 1;
  for (i64 v = 0; v < search_.vector_count; ++v) {
    if (auto& place = search_.distances.At<float>(index, v); std::isnan(place))
      place = 0 + sign * loops_.measure(query, vectors_(v, 1).data, search_.ruler);
  }
}

void CpuRefiner::RankGroups(const float* scores) {
  const i64 kept = search_.kept();
  const auto prune = [&] {
    std::ranges::nth_element(groups_, groups_.begin() + kept - 1);
    groups_.resize(kept);
  };
  groups_.clear();
  float highest = ValueOfKey(kNoKey);
  for (int group = 0, groups = search_.groups(); group < groups; ++group) {
    if (scores[group] >= highest) continue;
    groups_.push_back(KeyOfGroup(scores[group], group));
    if (std::ssize(groups_) < 4 * kept) continue;
    prune();
    highest = ValueOfKey(groups_.back());
  }
  if (std::ssize(groups_) > kept) prune();
  std::ranges::sort(groups_);
}

// Measures a group's vectors, unless none can pass the bar.
void CpuRefiner::Examine(Key group, const CpuQuery& query) {
  const u32 first = static_cast<u32>(group) * search_.group;
  if (!bar_.Admits(ValueOfKey(group), first)) return;
  const FloatRows vectors =
      vectors_(first, std::min<i64>(search_.group, search_.vector_count - first));
  for (i64 v = 0; v < vectors.count; ++v) {
    if (notes_[first + v].standing == Standing::kSurplus) continue;
    const Key key = KeyOf(loops_.measure(query, vectors[v], search_.ruler), first + v);
    if (key < bar_.key) nearest_.push_back(key);
  }
  // Waiting for an eighth more than k spreads a selection's cost over those.
  if (std::ssize(nearest_) > search_.k + search_.k / 8 - (bar_.key == kNoKey ? 1 : 0))
    RaiseBar(query);
}

void CpuRefiner::RaiseBar(const CpuQuery& query) {
  std::ranges::nth_element(nearest_, nearest_.begin() + search_.k - 1);
  nearest_.resize(search_.k);
  bar_ = Bar::At(nearest_.back(), metric_, query, search_.ruler);
}

}  // namespace hone::kernels::knn
