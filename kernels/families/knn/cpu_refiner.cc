#include "kernels/families/knn/cpu_refiner.h"

#include <algorithm>

namespace hone::knn {

void CpuRefiner::WriteNearest(i64 index, const ExactQuery& query, const float* scores) {
  const Selection best{0, KeyOfLastKeptGroup(scores)};
  keys_.clear();
  worst_ = kNoKey;
  longest_ = 0;
  Examine(best, query, scores);
  Examine(best.Next(metric_, search_, keys_.data(), query.moments, sqrt(longest_)), query, scores);
  for (i64 i = 0; i < search_.k; ++i)
    WriteNeighbour(metric_, search_, index, i, i < std::ssize(keys_) ? keys_[i] : kNoKey);
}

void CpuRefiner::WriteDistances(i64 index, const ExactQuery& query, const Terms* of_vectors) {
  const Ruler& ruler = search_.ruler;
  const auto length = static_cast<float>(query.moments.Length(metric_, ruler));
  for (i64 v = 0; v < search_.vector_count; ++v) {
    auto& place = search_.distances.At<float>(index, v);
    float distance = DistanceOfScore(metric_, place, length, ruler);
    if (IsDoubtful(metric_, distance, query.moments, length, of_vectors[v], ruler))
      distance = loops_.measure(query, vectors_(v, 1).data, ruler).distance;
    place = metric_ == Metric::kDot ? 0 - distance : distance;
  }
}

Key CpuRefiner::KeyOfLastKeptGroup(const float* scores) {
  const int groups = search_.groups();
  if (groups <= search_.kept()) return kNoKey;
  keys_.clear();
  worst_ = kNoKey;
  float highest = ValueOfKey(worst_);
  for (int group = 0; group < groups; ++group) {
    if (scores[group] >= highest) continue;
    keys_.push_back(KeyOfGroup(scores[group], group));
    if (std::ssize(keys_) < 4LL * search_.kept()) continue;
    Prune();
    highest = ValueOfKey(worst_);
  }
  Prune();
  return worst_;
}

// Leaves the keys in order.
void CpuRefiner::Examine(const Selection& selection, const ExactQuery& query, const float* scores) {
  if (selection.first > selection.last) return;
  const float highest = ValueOfKey(selection.last);
  for (int group = 0, groups = search_.groups(); group < groups; ++group) {
    if (scores[group] > highest || !selection.Has(KeyOfGroup(scores[group], group))) continue;
    const int first = group * search_.group;
    const FloatRows vectors =
        vectors_(first, std::min(search_.group, search_.vector_count - first));
    for (int v = 0; v < vectors.count; ++v) {
      const auto [distance, squares] = loops_.measure(query, vectors[v], search_.ruler);
      if (squares < kInfinity<double>) longest_ = std::max(longest_, squares);
      if (const Key key = KeyOf(distance, first + v); key < worst_) keys_.push_back(key);
    }
    if (std::ssize(keys_) >= 4LL * search_.kept()) Prune();
  }
  Prune();
  std::ranges::sort(keys_);
}

void CpuRefiner::Prune() {
  if (std::ssize(keys_) < search_.kept()) return;
  std::ranges::nth_element(keys_, keys_.begin() + search_.kept() - 1);
  keys_.resize(search_.kept());
  worst_ = keys_.back();
}

}  // namespace hone::knn
