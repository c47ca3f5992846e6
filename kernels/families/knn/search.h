// A search's tensors and workspace, as kernels and host functions receive them, and how it ranks.
//
// Scoring keeps only the least score of each group of neighbouring vectors. The k best groups hold
// the k best vectors, so refining measures little more than those. Neither step's time depends on
// the vectors' order.
#pragma once

#include "kernels/families/knn/metric.h"

namespace hone::kernels::knn {

// A matrix with a row for each query or vector.
struct Sheet {
  void* data;
  i64 pitch;
  i64 stride;

  template <typename Element>
  Element& At(i64 row, i64 column) const {
    return static_cast<Element*>(data)[row * pitch + column * stride];
  }
};

struct Search {
  Sheet queries, vectors;
  Sheet scores;  // Of the groups. For a whole matrix they are the distances' place.
  Sheet indices, distances;
  u32* pointers;  // Beside the scores, if a scorer gives them; see Pointer.
  float* query_terms;
  float* vector_terms;
  u64* keys;     // Room for each query's candidates, where a block has too little.
  u32* surplus;  // If a GPU looks for copies, a bit for each vector; see copies.cu.
  int query_count;
  int vector_count;
  int k;
  int group;
  Ruler ruler;

  // Beyond the last vector's, so that a tile can read them whole.
  static constexpr int kSpareTerms = 256;

  constexpr int groups() const { return vector_count == 0 ? 0 : (vector_count - 1) / group + 1; }

  // The groups that are measured first. A few beyond k mostly spare looking for any more.
  constexpr int kept() const { return (k < vector_count ? k : vector_count) + 4; }

  // The word of `surplus` that has this vector's bit.
  u32 MarksAround(i64 vector) const { return surplus == nullptr ? 0 : surplus[vector >> 5]; }
};

// Calls `visit` with a value of the type that a v1::DType names, of those that vectors can have.
template <typename Visit>
auto WithStored(int dtype, Visit visit) {
  if (dtype <= 2) return dtype == 1 ? visit(F16{}) : visit(Bf16{});
  return dtype == 3 ? visit(float{}) : visit(i8{});
}

inline Terms TermsAt(const float* terms, int count, i64 index) {
  return {count > 0 ? terms[index * count] : 0, count > 1 ? terms[index * count + 1] : 0};
}

inline void SetTerms(float* terms, int count, i64 index, Terms value) {
  if (count > 0) terms[index * count] = value.first;
  if (count > 1) terms[index * count + 1] = value.second;
}

// A score or a distance, and an index. Keys sort as those do, with NaNs last.
using Key = u64;
inline constexpr Key kNoKey = ~Key{0};

inline Key KeyOf(float value, u32 index) {
  const u32 bits = value != value ? 0x7fc00000 : BitsOf(value + 0);
  return Key{bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31)} << 32 | index;
}
inline float ValueOfKey(Key key) {
  const auto bits = static_cast<u32>(key >> 32);
  return __builtin_bit_cast(float, bits ^ (bits >> 31 != 0 ? 1U << 31 : ~0U));
}

// A score that is NaN counts as infinity.
inline Key KeyOfGroup(float score, u32 group) {
  return KeyOf(score < kInfinity<float> ? score : kInfinity<float>, group);
}

// Which vector of a group has the least score, or nearly, and a bound below the scores of the
// others. With long vectors, that spares refining most of its reading. The place takes the bound's
// lowest bits.
struct Pointer {
  u32 bits;

  static float Tagged(float score, u32 place, u32 group) {
    return __builtin_bit_cast(float, (BitsOf(score) & ~(group - 1)) | place);
  }

  u32 place(u32 group) const { return bits & (group - 1); }
  float others(u32 group) const {
    return __builtin_bit_cast(float, bits >> 31 != 0 ? bits | (group - 1) : bits & ~(group - 1));
  }
};

// Beyond the collection's end, `key` is kNoKey.
inline void WriteNeighbour(Metric m, const Search& search, i64 query, i64 place, Key key) {
  const float distance = key == kNoKey ? kInfinity<float> : ValueOfKey(key);
  search.indices.At<i64>(query, place) = static_cast<int>(key);
  search.distances.At<float>(query, place) = m == Metric::kDot ? 0 - distance : distance;
}

}  // namespace hone::kernels::knn
