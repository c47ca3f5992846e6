// What the GPU's cost models share. They count microseconds, as an H100 with the GPU's number of
// SMs might take from a cold L2, and are only good for choosing what to try.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/families/matmul/product.h"
#include "tuning/space.h"
#include "tuning/tensor.h"

namespace hone::matmul {

inline constexpr double kLaunchUs = 5;   // With the first trip to memory, and the last.
inline constexpr double kPackingUs = 2;  // For a step before the main one, apart from its traffic.
inline constexpr double kMemoryBytesPerUs = 3.08e6;
inline constexpr double kCyclesPerUs = 1700;

// For reading the factors and writing the output once.
inline double MemoryUs(const Product& product) {
  const Shape& s = product.shape;
  const auto bytes = [&](const Buffer& buffer, const Strides& strides, int64_t elements) {
    return static_cast<double>((strides.batch == 0 ? 1 : s.batch) * elements) *
           ElementBytes(buffer.dtype);
  };
  return (product.window_bytes.value_or(bytes(product.a, s.a, s.m * s.k)) +
          bytes(product.b, s.b, s.k * s.n) + bytes(product.c, s.c, s.m * s.n)) /
         kMemoryBytesPerUs;
}

// The time of things that run at once. Those that are nearly the slowest delay it a little.
inline double Slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time * time * time;
  return std::sqrt(std::cbrt(sum));
}

// The `count` cheapest of some estimates and choices. Only those become strategies.
template <typename Choice, typename ToStrategy>
std::vector<Guess> Cheapest(std::vector<std::pair<double, Choice>> priced, size_t count,
                            const ToStrategy& to_strategy) {
  std::ranges::stable_sort(priced, {}, &std::pair<double, Choice>::first);
  std::vector<Guess> guesses;
  for (size_t i = 0; i < std::min(count, priced.size()); ++i)
    guesses.push_back({to_strategy(priced[i].second), priced[i].first});
  return guesses;
}

}  // namespace hone::matmul
