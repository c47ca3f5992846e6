// Highway compiles this file once for each instruction set, and picks among them at run time.
#include "kernels/families/matmul/cpu_micro.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/families/matmul/cpu_micro.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hone::matmul::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Sum>
using Tag = hn::CappedTag<Sum, kMicroColumns / 2>;

template <typename Sum, int kRows = kMicroRows>
void AddVectors(int rows, int64_t depth, const Sum* a, const Sum* b, Sum* sums, int64_t pitch) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return AddVectors<Sum, kRows - 1>(rows, depth, a, b, sums, pitch);
  }
  const Tag<Sum> tag;
  const int64_t lanes = hn::Lanes(tag);
  hn::Vec<Tag<Sum>> held[kRows][2];  // NOLINT: std::array would drop the vectors' attributes.
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i) held[i / 2][i % 2] = hn::Zero(tag);
  for (int64_t k = 0; k < depth; ++k, a += kMicroRows, b += 2 * lanes) {
    const auto left = hn::LoadU(tag, b);
    const auto right = hn::LoadU(tag, b + lanes);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const auto factor = hn::Set(tag, a[i]);
      held[i][0] = hn::MulAdd(factor, left, held[i][0]);
      held[i][1] = hn::MulAdd(factor, right, held[i][1]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < 2 * kRows; ++i) {
    Sum* const to = sums + i / 2 * pitch + i % 2 * lanes;
    hn::StoreU(hn::Add(hn::LoadU(tag, to), held[i / 2][i % 2]), tag, to);
  }
}

MicroKernel<float> ForFloat() {
  return {static_cast<int>(2 * hn::Lanes(Tag<float>())), AddVectors<float>};
}
MicroKernel<double> ForDouble() {
  return {static_cast<int>(2 * hn::Lanes(Tag<double>())), AddVectors<double>};
}

}  // namespace hone::matmul::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::matmul {
namespace {

constexpr int kPortableColumns = 8;

template <typename Sum>
void AddPortably(int rows, int64_t depth, const Sum* a, const Sum* b, Sum* sums, int64_t pitch) {
  std::array<std::array<Sum, kPortableColumns>, kMicroRows> held{};
  for (int64_t k = 0; k < depth; ++k, a += kMicroRows, b += kPortableColumns) {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < kPortableColumns; ++j) held[i][j] += a[i] * b[j];
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < kPortableColumns; ++j) sums[i * pitch + j] += held[i][j];
  }
}

}  // namespace

HWY_EXPORT(ForFloat);
HWY_EXPORT(ForDouble);

template <typename Sum>
MicroKernel<Sum> PortableMicroKernel() {
  return {kPortableColumns, AddPortably<Sum>};
}
template MicroKernel<float> PortableMicroKernel();
template MicroKernel<double> PortableMicroKernel();

template <>
MicroKernel<float> VectorMicroKernel() {
  return HWY_DYNAMIC_DISPATCH(ForFloat)();
}
template <>
MicroKernel<double> VectorMicroKernel() {
  return HWY_DYNAMIC_DISPATCH(ForDouble)();
}

}  // namespace hone::matmul
#endif
