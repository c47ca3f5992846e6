#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "kernels/families/matmul/arguments.h"
#include "kernels/families/matmul/cpu_cost.h"
#include "kernels/families/matmul/cpu_micro.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/names.h"
#include "tuning/plan.h"
#include "tuning/trial.h"

namespace hone::matmul {
namespace {

constexpr i64 kMaxBlock = 4096;
constexpr std::string_view kPortableName = "portable";

// How many blockings are offered for each tile and count of threads. Narrower instructions win only
// on narrow matrices, or where wide ones lower the clock, so they get few.
constexpr size_t kWidestBlockings = 40;
constexpr size_t kOtherBlockings = 4;

struct Core {
  std::string_view name;
  i64 instruction_set;
  i64 tile_m;
  i64 tile_n;
};

// Every micro-kernel that the CPU can run, widest first.
std::vector<Core> CoresOf(const v1::Environment& cpu, v1::DType dtype) {
  std::vector<Core> cores;
  for (i64 index = 0; index < std::ssize(kInstructionSets); ++index) {
    const InstructionSet& set = kInstructionSets.at(index);
    if (std::ranges::count(cpu.instruction_sets(), set.name) == 0) continue;
    for (int vectors = 1; vectors <= kMostTileVectors; ++vectors) {
      if (const int rows = TileRows(set.registers, vectors); rows > 0)
        cores.push_back({set.name, index, rows, vectors * LanesOf(index, dtype)});
    }
  }
  cores.push_back({kPortableName, kPortable, kPortableRows, kPortableColumns});
  return cores;
}

CpuCall CallOf(const Product& product, const Core& core, i64 threads) {
  return {.shape = product.shape,
          .dtype = product.a.dtype,
          .b_dtype = product.b.dtype,
          .c_dtype = product.c.dtype,
          .fusion = FusionOf(product),
          .threads = threads,
          .instruction_set = core.instruction_set,
          .tile_m = core.tile_m,
          .tile_n = core.tile_n,
          .block_m = 0,
          .block_n = 0,
          .block_k = 0,
          .pack_b = 1};
}

// Whether the micro-kernel can read B where it lies.
bool IsBReadable(const CpuCall& call) {
  return (call.dtype == v1::DTYPE_F32 || call.dtype == v1::DTYPE_F64) && call.shape.b.column == 1;
}

v1::StrategyKind KindOf(const CpuCall& call) {
  if (call.threads > 1) return v1::STRATEGY_KIND_PARALLEL;
  return call.instruction_set == kPortable ? v1::STRATEGY_KIND_SEQUENTIAL : v1::STRATEGY_KIND_SIMD;
}

// For each power of two in the range, the size that cuts `extent` into as many parts, but equal
// ones.
std::set<i64> EvenSizes(i64 extent, i64 smallest, i64 largest, i64 step) {
  std::set<i64> sizes;
  extent = std::max<i64>(extent, 1);
  for (i64 size = smallest; size <= largest; size *= 2)
    sizes.insert(RoundUp(CeilDiv(extent, CeilDiv(extent, size)), step));
  return sizes;
}

// The `count` ways to block a call that the model likes best.
std::vector<std::pair<double, CpuCall>> BestBlockings(CpuCall call, const v1::Environment& cpu,
                                                      size_t count) {
  const Shape& s = call.shape;
  std::vector<std::pair<double, CpuCall>> blockings;
  for (const i64 m : EvenSizes(s.m, 32, kMaxBlock / 2, call.tile_m)) {
    for (const i64 n : EvenSizes(s.n, 64, kMaxBlock / 2, call.tile_n)) {
      for (const i64 k : EvenSizes(s.k, kStepsAnAdvance, kMaxDepth, kStepsAnAdvance)) {
        call.block_m = m;
        call.block_n = n;
        call.block_k = k;
        if (call.threads > std::max<i64>(call.tasks(), 1)) continue;
        for (call.pack_b = IsBReadable(call) ? 0 : 1; call.pack_b <= 1; ++call.pack_b)
          blockings.emplace_back(CyclesOf(call, cpu.core_cache_bytes()), call);
      }
    }
  }
  std::ranges::stable_sort(blockings, {}, &std::pair<double, CpuCall>::first);
  blockings.resize(std::min(count, blockings.size()));
  return blockings;
}

// Half may be one thread a core, and a small product cannot pay for waking many.
std::set<i64> ThreadCounts(i64 processors) {
  return {1, CeilDiv(processors, 4), CeilDiv(processors, 2), processors};
}

}  // namespace

Guesses CpuGuesses(const Product& product, const v1::Environment& cpu) {
  const std::vector<Core> cores = CoresOf(cpu, product.a.dtype);
  Guesses guesses;
  for (const Core& core : cores) {
    const bool widest = core.name == cores.front().name;
    for (const i64 threads : ThreadCounts(cpu.processors())) {
      for (const auto& [cycles, call] : BestBlockings(
               CallOf(product, core, threads), cpu, widest ? kWidestBlockings : kOtherBlockings)) {
        v1::Strategy strategy = MakeStrategy(KindOf(call), NameOf(KindOf(call)),
                                             {{"threads", threads},
                                              {"tile_m", call.tile_m},
                                              {"block_m", call.block_m},
                                              {"block_n", call.block_n},
                                              {"block_k", call.block_k},
                                              {"pack_b", call.pack_b}});
        (*strategy.mutable_words())["isa"] = core.name;
        guesses.push_back({std::move(strategy), cycles});
      }
    }
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

StatusOr<CpuCall> CpuCallOf(const Product& product, const v1::Environment& cpu,
                            const v1::Strategy& strategy) {
  const std::vector<Core> cores = CoresOf(cpu, product.a.dtype);
  const auto core = std::ranges::find_if(cores, [&](const Core& candidate) {
    return strategy.words().contains("isa") && strategy.words().at("isa") == candidate.name &&
           ParameterOf(strategy, "tile_m") == candidate.tile_m;
  });
  if (core == cores.end()) return Ineligible("this CPU has no such micro-kernel");

  CpuCall call = CallOf(product, *core, ParameterOf(strategy, "threads"));
  if (call.threads < 1 || call.threads > cpu.processors())
    return Ineligible("this CPU has {} threads", cpu.processors());
  call.block_m = ParameterOf(strategy, "block_m");
  call.block_n = ParameterOf(strategy, "block_n");
  call.block_k = ParameterOf(strategy, "block_k");
  const auto [smallest, largest] = std::minmax({call.block_m, call.block_n, call.block_k});
  if (smallest < 1 || largest > kMaxBlock || call.block_k > kMaxDepth ||
      call.block_n % call.tile_n != 0) {
    return Ineligible("its block sizes are out of range");
  }

  call.pack_b = ParameterOf(strategy, "pack_b");
  if (call.pack_b == 0 && !IsBReadable(call))
    return Ineligible("B needs packing, for its type or its strides");
  return call;
}

Status AddCpuStep(v1::Plan& plan, const Product& product, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuCall call, CpuCallOf(product, cpu, strategy));
  plan.set_workspace_bytes(call.workspace_bytes());
  AddHostCall(
      plan, kCpuFunction,
      {SlotArgument(product.a.slot), SlotArgument(product.b.slot), DestinationArgument(product),
       SlotArgument(product.workspace_slot), ScalarArgument(call)});
  return OkStatus();
}

}  // namespace hone::matmul
