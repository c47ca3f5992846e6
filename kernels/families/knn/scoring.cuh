// How the GPU's scorers treat vectors that are out of the ordinary. Both kinds travel as terms.
#pragma once

#include "kernels/families/knn/bounds.h"

namespace hone::kernels::knn {

// See DefiesScoring.
constexpr Terms kUnscored = {-kInfinity<float>, 0};

// See copies.cu. Its scores are NaN, which no minimum takes.
constexpr Terms kSurplus = {__builtin_bit_cast(float, 0x7fc00000), 0};

inline bool IsSurplus(u32 marks, u32 vector) { return (marks >> vector % 32 & 1) != 0; }

// The squares of f16 and i8 are always in range.
template <Metric kMetric, typename Element>
constexpr bool kMayDefyScoring =
    kMetric == Metric::kPearson ||
    (ByProducts(kMetric) && (kSame<Element, float> || kSame<Element, Bf16>));

template <Metric kMetric, typename Element>
float ScoreOf(float pair, Terms x, Terms q) {
  const bool unscored = kMayDefyScoring<kMetric, Element> && x.first == kUnscored.first;
  return unscored ? -kInfinity<float> : Score(kMetric, pair, x, q);
}

// What a scorer learns of a vector as it reads it.
template <Metric kMetric, typename Element>
struct Profile : ScoringMoments<kMetric> {
  u32 bits = 0;  // Of all its elements, which tells zeros from values whose squares vanish.

  void Add(Metric, float x) {
    ScoringMoments<kMetric>::Add(kMetric, x);
    if (kMayDefyScoring<kMetric, Element>) bits |= BitsOf(x);
  }

  Terms TermsFor(const Ruler& ruler, bool surplus) const {
    if (surplus) return kSurplus;
    if (bits << 1 != 0 && DefiesScoring(kMetric, *this, ruler)) return kUnscored;
    return TermsOfVector(kMetric, *this, ruler);
  }
};

}  // namespace hone::kernels::knn
