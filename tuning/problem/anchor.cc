#include "tuning/problem/anchor.h"

#include <algorithm>
#include <array>

namespace hone {
namespace {

// The powers of halves / 2, rounded up, as far as they fit. A power's fraction is kept exactly, in
// as many bits as its exponent: floating point would misplace the sizes next to a large one.
constexpr std::array<int64_t, 110> Powers(unsigned halves) {
  __extension__ using Wide = unsigned __int128;
  std::array<int64_t, 110> powers{};
  powers.fill(INT64_MAX);
  Wide whole = 1;
  Wide fraction = 0;
  for (int exponent = 0; whole < INT64_MAX; ++exponent) {
    powers[exponent] = static_cast<int64_t>(whole) + (fraction != 0 ? 1 : 0);
    fraction = fraction * halves + (whole * halves % 2 << exponent);
    whole = whole * halves / 2 + (fraction >> (exponent + 1));
    fraction &= (Wide{1} << (exponent + 1)) - 1;
  }
  return powers;
}

// The first power that is no less than the size.
const int64_t* Next(int64_t size, v1::Level level) {
  static constexpr std::array kMinimal = Powers(5);
  static constexpr std::array kBalanced = Powers(4);
  static constexpr std::array kExtensive = Powers(3);
  if (level == v1::LEVEL_MINIMAL) return &*std::ranges::lower_bound(kMinimal, size);
  return &*std::ranges::lower_bound(level == v1::LEVEL_EXTENSIVE ? kExtensive : kBalanced, size);
}

}  // namespace

int64_t Anchor(int64_t size, v1::Level level) {
  return size <= 0 || level == v1::LEVEL_FULL ? size : *Next(size, level);
}

int64_t LeastOfAnchor(int64_t size, v1::Level level) {
  return size <= 1 || level == v1::LEVEL_FULL ? size : *std::prev(Next(size, level)) + 1;
}

}  // namespace hone
