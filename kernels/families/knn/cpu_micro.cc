// Highway compiles this file once for each instruction set, and the compiler vectorises its loops.
#include "kernels/families/knn/cpu_micro.h"

#include <algorithm>
#include <array>

#include "kernels/families/knn/minkowski.h"
#include "kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/families/knn/cpu_micro.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HONE_WANTS_TARGET || HWY_TARGET == HWY_STATIC_TARGET
HWY_BEFORE_NAMESPACE();
namespace hone::kernels::knn::HWY_NAMESPACE {

// Joins term(0) to term(dim - 1) in interleaved chains, which become the lanes of two vectors.
template <typename T>
HWY_INLINE T Over(Metric m, i64 dim, const auto& term) {
  constexpr i64 kChains = std::clamp<i64>(size_t{2} * HWY_MAX_BYTES / sizeof(T), 4, 32);
  std::array<T, kChains> chains{};
  i64 i = 0;
  for (; i + kChains <= dim; i += kChains) {
#pragma GCC unroll 1
    for (i64 j = 0; j < kChains; ++j) chains[j] = Joined<T>(m, chains[j], term(i + j));
  }
  T all = 0;
  for (; i < dim; ++i) all = Joined<T>(m, all, term(i));
#pragma GCC unroll 8
  for (i64 half = kChains / 2; half > 0; half /= 2) {
    for (i64 j = 0; j < half; ++j) chains[j] = Joined(m, chains[j], chains[j + half]);
  }
  return Joined(m, all, chains[0]);
}

template <Metric kMetric, typename T>
HWY_INLINE Moments<T> MomentsOf(const float* x, i64 dim, T centre = 0) {
  const auto of = [&](i64 i) {
    Moments<T> one{-T{0}, -T{0}};  // Adding to these is no operation.
    one.Add(kMetric, kMetric == Metric::kPearson ? x[i] - centre : x[i]);
    return one;
  };
  return {kMetric == Metric::kPearson ? Over<T>(Metric::kDot, dim, [&](i64 i) { return of(i).sum; })
                                      : 0,
          Over<T>(Metric::kDot, dim, [&](i64 i) { return of(i).squares; })};
}

template <Metric kMetric>
HWY_INLINE VectorNote NoteOf(const float* x, const Ruler& ruler) {
  if constexpr (!ByProducts(kMetric) && !BySets(kMetric)) return {};
  using T = decltype(ScoringMoments<kMetric>::sum);
  const Moments<T> moments = MomentsOf<kMetric, T>(x, ruler.dim);
  if (!DefiesScoring(kMetric, moments, ruler)) return {TermsOfVector(kMetric, moments, ruler)};
  // A vector with no length at all is scored exactly, unless its products overflow.
  const T mean = kMetric == Metric::kPearson ? moments.sum / static_cast<T>(ruler.dim) : 0;
  const bool flat =
      moments.squares <= 0x1p120 && MomentsOf<kMetric, double>(x, ruler.dim, mean).squares == 0;
  return {{}, flat ? Standing::kScored : Standing::kUnscored};
}

template <Metric kMetric>
void Survey(FloatRows vectors, FloatRows queries, const Ruler& ruler, VectorNote* notes,
            float* sums, i64 pitch) {
  const auto p = static_cast<float>(ruler.p);
  // The first pass over a vector would wait for memory, and the next leave it idle. With no
  // queries, the main loop has just read the vectors.
  const i64 ahead = queries.count > 0 ? std::min<i64>(ruler.dim, 256) : 0;
  for (i64 v = 0; v < vectors.count; ++v) {
    const float* const x = vectors[v];
    for (i64 i = 0; v + 4 < vectors.count && i < ahead; i += 16)
      __builtin_prefetch(vectors[v + 4] + i);
    if (notes != nullptr) notes[v] = NoteOf<kMetric>(x, ruler);
    for (i64 j = 0; j < queries.count; ++j) {
      const float* const q = queries[j];
      sums[v * pitch + j] =
          Over<float>(kMetric, ruler.dim, [&](i64 i) { return PairTerm(kMetric, q[i], x[i], p); });
    }
  }
}

template <Metric kMetric>
void ScoreRows(FloatRows sums, i64 columns, const VectorNote* notes, const Terms* of_queries,
               float* __restrict least) {
  std::fill_n(least, columns, kInfinity<float>);
  for (i64 v = 0; v < sums.count; ++v) {
    const auto [terms, standing] = notes[v];
    if (standing != Standing::kScored) {
      if (standing == Standing::kUnscored) std::fill_n(least, columns, -kInfinity<float>);
      continue;
    }
    const float* const row = sums[v];
    for (i64 j = 0; j < columns; ++j) {
      const float score = Score(kMetric, row[j], terms, of_queries[j]);
      least[j] = score < least[j] ? score : least[j];
    }
  }
}

template <Metric kMetric>
bool Convert(const Search& search, i64 index, const CpuQuery& query, const VectorNote* notes) {
  const Ruler& ruler = search.ruler;
  const auto length = static_cast<float>(query.moments.Length(kMetric, ruler));
  bool doubts = false;
  for (i64 v = 0; v < search.vector_count; ++v) {
    auto& place = search.distances.At<float>(index, v);
    const float distance = DistanceOfScore(kMetric, place, length, ruler);
    place = kMetric == Metric::kDot ? 0 - distance : distance;
    if (query.Doubts(kMetric, distance, length, notes[v].terms, ruler)) {
      place = NAN;
      doubts = true;
    }
  }
  return doubts;
}

template <Metric kMetric>
CpuQuery Prepare(const float* query, const Ruler& ruler) {
  const Moments<double> moments = MomentsOf<kMetric, double>(query, ruler.dim);
  const double mean = moments.sum / static_cast<double>(ruler.dim);
  return {{moments, mean, MomentsOf<kMetric>(query, ruler.dim, mean).squares}, query};
}

template <Metric kMetric>
float Measure(const CpuQuery& query, const float* x, const Ruler& ruler) {
  constexpr bool kCentred = kMetric == Metric::kPearson;
  const double mean =
      kCentred ? MomentsOf<kMetric, double>(x, ruler.dim).sum / static_cast<double>(ruler.dim) : 0;
  const auto pair = Over<double>(kMetric, ruler.dim, [&](i64 i) {
    return PairTerm<double>(kMetric, query.values[i] - (kCentred ? query.mean : 0), x[i] - mean,
                            ruler.p);
  });
  if (kMetric == Metric::kMinkowski && NeedsScaling(pair))
    return static_cast<float>(ScaledMinkowski(ruler, query.values, 1, x, 1));
  const double squares =
      ByAngle(kMetric) || BySets(kMetric) ? MomentsOf<kMetric>(x, ruler.dim, mean).squares : 0;
  return ExactDistance(kMetric, pair, query.squares, squares, ruler);
}

template <Metric kMetric = Metric::kDot>
MetricLoops Loops(Metric metric) {
  if constexpr (kMetric != Metric::kDice) {
    if (metric != kMetric) return Loops<static_cast<Metric>(static_cast<int>(kMetric) + 1)>(metric);
  }
  return {Survey<kMetric>, ScoreRows<kMetric>, Convert<kMetric>, Prepare<kMetric>,
          Measure<kMetric>};
}

}  // namespace hone::kernels::knn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace hone::kernels::knn {

MetricLoops MetricLoopsOf(Metric metric, i64 instruction_set) {
  constexpr std::array<MetricLoops (*)(Metric), kInstructionSets.size()> kVersions =
      HONE_VERSIONS_OF(Loops<>);
  return instruction_set == kPortable ? HWY_STATIC_DISPATCH(Loops<>)(metric)
                                      : kVersions.at(instruction_set)(metric);
}

}  // namespace hone::kernels::knn
#endif
