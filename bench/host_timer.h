#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base/numbers.h"

namespace hone::bench {

// Each rival's median nanoseconds a call, over `rounds` turns of `calls` calls.
template <typename... Rivals>
std::array<double, sizeof...(Rivals)> MedianNs(int64_t rounds, int calls, const Rivals&... rivals) {
  std::array<std::vector<double>, sizeof...(Rivals)> samples;
  for (int64_t round = 0; round < rounds; ++round) {
    auto into = samples.begin();
    const auto sample = [&](const auto& rival) {
      const Clock::time_point start = Clock::now();
      for (int call = 0; call < calls; ++call) rival();
      (into++)->push_back(Seconds(Clock::now() - start).count() * 1e9 / calls);
    };
    (sample(rivals), ...);
  }
  std::array<double, sizeof...(Rivals)> medians{};
  for (size_t i = 0; i < medians.size(); ++i) {
    std::ranges::sort(samples[i]);
    medians[i] = samples[i][samples[i].size() / 2];
  }
  return medians;
}

}  // namespace hone::bench
