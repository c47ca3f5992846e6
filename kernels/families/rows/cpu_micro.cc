// Highway compiles this file once for each instruction set.
#include "kernels/families/rows/cpu_micro.h"

#include <algorithm>

#include "kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/families/rows/cpu_micro.cc"
#include <hwy/foreach_target.h>
// After that, so that they are read again for each target.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#if HONE_WANTS_TARGET
HWY_BEFORE_NAMESPACE();
namespace hone::kernels::rows::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;
constexpr size_t kLanes = hn::MaxLanes(kTag);
constexpr size_t kStep = 4 * kLanes;  // Four chains hide an addition's latency.

// `x` is whole steps.
HWY_INLINE Floats Fold(std::span<const float> x, const auto& combine, const auto& term) {
  const auto at = [&](size_t i) { return term(hn::LoadU(kTag, &x[i])); };
  Floats chains[] = {at(0), at(kLanes), at(2 * kLanes),
                     at(3 * kLanes)};  // NOLINT: std::array would drop their attributes.
  for (size_t i = kStep; i < x.size(); i += kStep) {
    for (size_t j = 0; j < 4; ++j) chains[j] = combine(chains[j], at(i + j * kLanes));
  }
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

HWY_INLINE float Total(std::span<const float> x, const auto& term) {
  return hn::GetLane(hn::SumOfLanes(kTag, Fold(x, [](Floats a, Floats b) { return a + b; }, term)));
}

HWY_INLINE float Largest(std::span<const float> x, const auto& term) {
  return hn::GetLane(
      hn::MaxOfLanes(kTag, Fold(x, [](Floats a, Floats b) { return hn::Max(a, b); }, term)));
}

HWY_INLINE Statistic<float> GatherSteps(Function f, std::span<const float> x, i64 first) {
  const auto same = [](Floats v) { return v; };
  const auto count = static_cast<float>(x.size());
  if (IsSoftmax(f)) {
    const float peak = std::max(Largest(x, same), Statistic<float>::OfNothing(f).value);
    return {peak, Total(x, [&](Floats v) { return hn::Exp(kTag, v - hn::Set(kTag, peak)); }), 0, 0};
  }
  if (IsExtreme(f)) {
    const float extreme =
        SeeksLeast(f) ? -Largest(x, [](Floats v) { return hn::Neg(v); }) : Largest(x, same);
    size_t at = 0;
    while (GivesIndex(f) && hn::AllFalse(kTag, hn::LoadU(kTag, &x[at]) == hn::Set(kTag, extreme)))
      at += kLanes;
    while (GivesIndex(f) && x[at] != extreme) ++at;
    return {extreme, 0, 0, first + static_cast<i64>(at)};
  }
  if (f == Function::kRmsNorm || f == Function::kL2Norm)
    return {Total(x, [](Floats v) { return v * v; }), 0, 0, 0};
  if (f != Function::kLayerNorm) return {Total(x, same), 0, 0, 0};
  const float mean = Total(x, same) / count;
  return {mean,
          Total(x, [&](Floats v) { return (v - hn::Set(kTag, mean)) * (v - hn::Set(kTag, mean)); }),
          count, 0};
}

// The vectors' Max and Exp lose a NaN, so a chunk with one, or with plus infinity, takes the plain
// loop.
Statistic<float> GatherChunk(Function f, std::span<const float> x, i64 first) {
  const size_t whole = x.size() / kStep * kStep;
  const auto plainly = ChunkLoopsOf<float>(kPortable).gather;
  const auto oddity = [](Floats v) {
    return hn::IfThenZeroElse(v < hn::Set(kTag, INFINITY), hn::Set(kTag, 1));
  };
  if (whole == 0 || ((IsSoftmax(f) || IsExtreme(f)) && Total(x.first(whole), oddity) > 0))
    return plainly(f, x, first);
  Statistic<float> gathered = GatherSteps(f, x.first(whole), first);
  if (whole < x.size())
    gathered.Merge(f, plainly(f, x.subspan(whole), first + static_cast<i64>(whole)));
  return gathered;
}

// The compiler vectorises all but the exponential.
void MapChunk(Function f, Mapping<float> mapping, std::span<const float> x, float* y) {
  size_t i = 0;
  for (; f == Function::kSoftmax && i + kLanes <= x.size(); i += kLanes) {
    const Floats power = hn::Exp(kTag, hn::LoadU(kTag, &x[i]) - hn::Set(kTag, mapping.shift));
    hn::StoreU(power * hn::Set(kTag, mapping.factor), kTag, y + i);
  }
  for (; i < x.size(); ++i) y[i] = mapping(f, x[i]);
}

ChunkLoops<float> Loops() { return {GatherChunk, MapChunk}; }

}  // namespace hone::kernels::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace hone::kernels::rows {
namespace {

template <typename Value>
Statistic<Value> GatherPlainly(Function f, std::span<const Value> x, i64 first) {
  constexpr i64 kRun = 8;
  auto gathered = Statistic<Value>::OfNothing(f);
  i64 i = 0;
  for (; i + kRun <= std::ssize(x); i += kRun) gathered.template Add<kRun>(f, &x[i], first + i);
  for (; i < std::ssize(x); ++i) gathered.template Add<1>(f, &x[i], first + i);
  return gathered;
}

template <typename Value>
void MapPlainly(Function f, Mapping<Value> mapping, std::span<const Value> x, Value* y) {
  std::ranges::transform(x, y, [&](Value value) { return mapping(f, value); });
}

}  // namespace

template <typename Value>
ChunkLoops<Value> ChunkLoopsOf(i64 instruction_set) {
  if constexpr (kSame<Value, float>) {
    constexpr std::array<ChunkLoops<float> (*)(), kInstructionSets.size()> kVersions =
        HONE_VERSIONS_OF(Loops);
    if (instruction_set != kPortable) return kVersions.at(instruction_set)();
  }
  return {GatherPlainly<Value>, MapPlainly<Value>};
}
template ChunkLoops<float> ChunkLoopsOf(i64);
template ChunkLoops<double> ChunkLoopsOf(i64);

}  // namespace hone::kernels::rows
#endif
