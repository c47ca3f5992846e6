#include <algorithm>
#include <cmath>
#include <set>

#include "base/numbers.h"
#include "kernels/families/matmul/cpu_kernel.h"
#include "kernels/families/matmul/cpu_micro.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/names.h"
#include "tuning/plan.h"
#include "tuning/trial.h"

namespace hone::matmul {
namespace {

constexpr int64_t kMaxBlock = 1024;

// Below this many products, waking other threads costs more than they save.
constexpr double kParallelWork = 1 << 20;

// A block size, and how many doublings it lies from the best guess.
struct Size {
  int64_t value;
  double distance;
};

// Doublings and halvings of `guess`, cut to the matrix, without repeats.
std::vector<Size> SizesAround(int64_t guess, int64_t extent, int64_t step) {
  std::vector<Size> sizes;
  for (const int shift : {0, 1, -1, 2, -2}) {
    const int64_t wanted = shift >= 0 ? guess << shift : guess >> -shift;
    const int64_t value = RoundUp(std::clamp<int64_t>(extent, 1, wanted), step);
    if (std::ranges::count(sizes, value, &Size::value) == 0) {
      sizes.push_back({.value = value, .distance = std::fabs(shift)});
    }
  }
  return sizes;
}

}  // namespace

// The best guess keeps a panel of B in L1 and three blocks in half a megabyte of L2.
Guesses CpuGuesses(const Product& product, const v1::Environment& cpu) {
  const Shape& s = product.shape;
  const bool large =
      static_cast<double>(s.batch * s.m * s.n) * static_cast<double>(s.k) >= kParallelWork;
  std::vector<std::pair<v1::StrategyKind, double>> kinds = {
      {v1::STRATEGY_KIND_SIMD, large ? 2.5 : 0}, {v1::STRATEGY_KIND_SEQUENTIAL, 2.75}};
  if (cpu.processors() > 1) kinds.emplace_back(v1::STRATEGY_KIND_PARALLEL, large ? 0 : 1.5);

  Guesses guesses;
  for (const auto& [kind, handicap] : kinds) {
    for (const Size m : SizesAround(192, s.m, kMicroRows)) {
      for (const Size n : SizesAround(256, s.n, kMicroColumns)) {
        for (const Size k : SizesAround(128, s.k, 1)) {
          guesses.push_back(
              {MakeStrategy(kind, NameOf(kind),
                            {{"block_m", m.value}, {"block_n", n.value}, {"block_k", k.value}}),
               1 + 0.05 * (handicap + m.distance + n.distance + k.distance)});
        }
      }
    }
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

StatusOr<v1::Plan> PlanCpu(const Product& product, const v1::Environment& cpu,
                           const v1::Strategy& strategy) {
  const CpuCall call{
      .shape = product.shape,
      .block_m = ParameterOf(strategy, "block_m"),
      .block_n = ParameterOf(strategy, "block_n"),
      .block_k = ParameterOf(strategy, "block_k"),
      .dtype = product.dtype,
      .threads = strategy.kind() == v1::STRATEGY_KIND_PARALLEL ? cpu.processors() : 1,
      .vectors = strategy.kind() == v1::STRATEGY_KIND_SEQUENTIAL ? 0 : 1};
  const auto [smallest, largest] = std::minmax({call.block_m, call.block_n, call.block_k});
  if (smallest < 1 || largest > kMaxBlock || call.block_m % kMicroRows != 0 ||
      call.block_n % kMicroColumns != 0) {
    return Ineligible("its block sizes are out of range");
  }
  constexpr int kWorkspaceSlot = 3;
  v1::Plan plan =
      HostPlan(kCpuFunction,
               {SlotArgument(product.a.slot), SlotArgument(product.b.slot),
                SlotArgument(product.c.slot), SlotArgument(kWorkspaceSlot), ScalarArgument(call)});
  plan.set_workspace_bytes(call.threads * call.scratch_bytes());
  return plan;
}

}  // namespace hone::matmul
