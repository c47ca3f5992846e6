#include "kernels/families/knn/cpu_copies.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tuning/problem/tensor.h"

namespace hone::kernels::knn {
namespace {

// Where more than so many are repeated in turn, each has few copies for the collection's size.
constexpr i64 kMostOriginals = 2048;

}  // namespace

CopyFinder::CopyFinder(const Search& search, int dtype, i64 count)
    : search_(search),
      element_bytes_(ElementBytes(static_cast<v1::DType>(dtype))),
      originals_(std::bit_ceil<u64>(std::min(count, kMostOriginals))) {}

void CopyFinder::MarkSurplus(i64 first, FloatRows vectors, FloatRows sums, VectorNote* notes) {
  constexpr u64 kOdd = 0x9e3779b97f4a7c15;
  const u64 mask = originals_.size() - 1;
  for (i64 v = 0; v < vectors.count; ++v) {
    const u64 bits = u64{BitsOf(sums[v][0])} << 21 ^ u64 { BitsOf(notes[v].terms.first) } << 10 ^
                     BitsOf(vectors[v][0]);
    const auto hash = static_cast<u32>((bits ^ bits >> 29) * kOdd >> 32);
    Original& original = originals_[hash & mask];
    if (original.hash != hash || original.count == 0 || !AreEqual(original.index, first + v)) {
      original = {hash, static_cast<int>(first + v), 1};
    } else if (++original.count > search_.k) {
      notes[v].standing = Standing::kSurplus;
    }
  }
}

bool CopyFinder::AreEqual(i64 one, i64 other) const {
  const Sheet& sheet = search_.vectors;
  const i64 run = sheet.stride == 1 ? search_.ruler.dim : 1;
  const auto at = [&](i64 row, i64 column) {
    return &sheet.At<const char>(row * element_bytes_, column * element_bytes_);
  };
  for (i64 i = 0; i < search_.ruler.dim; i += run) {
    if (std::memcmp(at(one, i), at(other, i), run * element_bytes_) != 0) return false;
  }
  return true;
}

}  // namespace hone::kernels::knn
