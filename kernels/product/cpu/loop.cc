#include "kernels/product/cpu/loop.h"

#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "kernels/common/cpu.h"
#include "kernels/product/cpu/cost.h"
#include "kernels/product/cpu/micro.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::product {
namespace {

constexpr i64 kMaxBlock = 4096;

// How many blockings are offered for each tile and count of threads. Narrower instructions win only
// on narrow matrices, or where wide ones lower the clock, so they get few.
constexpr size_t kWidestBlockings = 40;
constexpr size_t kOtherBlockings = 4;

struct Core {
  CpuTeam team;
  i64 tile_m;
  i64 tile_n;
};

// The micro-kernels of a team's instruction set.
std::vector<Core> CoresOf(const CpuTeam& team, v1::DType dtype) {
  if (team.instruction_set == kPortable) return {{team, kPortableRows, kPortableColumns}};
  std::vector<Core> cores;
  for (int vectors = 1; vectors <= kMostTileVectors; ++vectors) {
    if (const int rows = TileRows(kInstructionSets.at(team.instruction_set).registers, vectors);
        rows > 0)
      cores.push_back({team, rows, vectors * LanesOf(team.instruction_set, dtype)});
  }
  return cores;
}

CpuCall CallOf(const Product& product, const Core& core) {
  const v1::DType sums = SumBytes(product.a.dtype) == 4 ? v1::DTYPE_F32 : v1::DTYPE_F64;
  return {.shape = product.shape,
          .dtype = product.a.dtype,
          .b_dtype = product.b.dtype,
          .c_dtype = product.c.dtype,
          .sums_in_c = product.c.dtype == sums && product.shape.c.column == 1 &&
                       product.fusion.program.is_plain(),
          .threads = core.team.threads,
          .instruction_set = core.team.instruction_set,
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

Status CpuEligibility(const Job& job, const v1::Environment&) {
  return job.is_elementwise() ? OkStatus()
                              : Ineligible("it takes matrices, and finishes single elements");
}

Guesses BlockedGuesses(const Job& job, const Hardware& hardware, size_t count) {
  const v1::Environment& cpu = hardware.environment();
  const std::vector<CpuTeam> teams = CpuTeam::All(cpu);
  Guesses guesses;
  for (const CpuTeam& team : teams) {
    const bool widest = team.instruction_set == teams.front().instruction_set;
    const size_t likely = widest ? kWidestBlockings : kOtherBlockings;
    for (const Core& core : CoresOf(team, job.product.a.dtype)) {
      for (const auto& [cycles, call] :
           BestBlockings(CallOf(job.product, core), cpu, count == SIZE_MAX ? count : likely)) {
        v1::Strategy strategy = team.ToStrategy();
        strategy.mutable_parameters()->insert({{"tile_m", call.tile_m},
                                               {"block_m", call.block_m},
                                               {"block_n", call.block_n},
                                               {"block_k", call.block_k},
                                               {"pack_b", call.pack_b}});
        guesses.push_back({std::move(strategy), cycles});
      }
    }
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

double BlockedCycles(const Job& job, const Hardware& cpu, const v1::Strategy& strategy) {
  const StatusOr<CpuCall> call = CpuCallOf(job.product, cpu.environment(), strategy);
  return call.ok() ? CyclesOf(*call, cpu.environment().core_cache_bytes()) : 0;
}

Status AddBlocked(v1::Plan& plan, const Job& job, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_RETURN_IF_ERROR(CpuEligibility(job, cpu));
  const Product& product = job.product;
  HONE_ASSIGN_OR_RETURN(CpuCall call, CpuCallOf(product, cpu, strategy));
  if (job.epilogue) call.sums_in_c = false;
  plan.set_workspace_bytes(std::max<int64_t>(plan.workspace_bytes(), call.workspace_bytes()));
  AddHostCall(plan, job.family + "_blocked",
              {SlotArgument(product.a.slot), SlotArgument(product.b.slot),
               job.epilogue ? job.epilogue->part.argument : DestinationArgument(product),
               SlotArgument(product.workspace_slot), ScalarArgument(call),
               ScalarArgument(FormulaOf(product))});
  return OkStatus();
}

}  // namespace

const MainLoop kCpuLoop = {"cpu", CpuEligibility, BlockedGuesses, BlockedCycles, AddBlocked};

StatusOr<CpuCall> CpuCallOf(const Product& product, const v1::Environment& cpu,
                            const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  const std::vector<Core> cores = CoresOf(team, product.a.dtype);
  const auto core = std::ranges::find(cores, ParameterOf(strategy, "tile_m"), &Core::tile_m);
  if (core == cores.end()) return Ineligible("this CPU has no such micro-kernel");

  CpuCall call = CallOf(product, *core);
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

}  // namespace hone::kernels::product
