#include "kernels/product/main_loops.h"

#include <algorithm>
#include <array>
#include <set>

#include "kernels/product/gpu/pack.h"
#include "kernels/product/gpu/simple.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::product {
namespace {

constexpr std::array kGpuLoops = {&kHopperLoop, &kGemvLoop, &kPortableLoop};

// Adds the step that packs these factors, if there are any, and returns what is left to do.
StatusOr<Job> Packed(v1::Plan& plan, Job job, int factors) {
  if (factors == 0) return job;
  HONE_ASSIGN_OR_RETURN(job.product, AddPacking(plan, job.product, factors));
  return job;
}

Guesses LoopGuesses(const Job& job, const Hardware& gpu, const Restriction& only) {
  // The portable loop compiles slowly, and never beats wgmma on the same operands.
  const bool outdone =
      !only.any() && !only.whole() && kHopperLoop.eligibility(job, gpu.environment()).ok();
  Guesses all;
  for (const MainLoop* loop : kGpuLoops) {
    if (!only.Admits(loop->name) || (outdone && loop == &kPortableLoop)) continue;
    std::ranges::move(loop->guesses(job, gpu, only.wants_all() ? SIZE_MAX : kMostGuesses),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace

const MainLoop* GpuLoopOf(const v1::Strategy& strategy) {
  const auto* const found = std::ranges::find(kGpuLoops, strategy.name(), &MainLoop::name);
  return found == kGpuLoops.end() ? nullptr : *found;
}

Guesses GpuGuesses(const Job& job, const Hardware& gpu, const Restriction& only) {
  Guesses all;
  for (const int factors : std::set{0, FactorsToPack(job.product)}) {
    v1::Plan packing;
    const StatusOr<Job> rest = Packed(packing, job, factors);
    for (Guess& guess : rest.ok() ? LoopGuesses(*rest, gpu, only) : Guesses()) {
      if (factors != 0) {
        (*guess.strategy.mutable_parameters())["pack"] = factors;
        guess.cost +=
            gpu.ExtraStepUs() + gpu.MemoryUs(2 * static_cast<double>(packing.workspace_bytes()));
      }
      all.push_back(std::move(guess));
    }
  }
  return WithSimple(Shortlist(std::move(all), gpu, only));
}

Status AddGpuSteps(v1::Plan& plan, const Job& job, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  if (strategy.name() == "simple") return AddSimple(plan, job);
  const MainLoop* const loop = GpuLoopOf(strategy);
  if (loop == nullptr)
    return Ineligible("{} has no GPU strategy '{}'", job.family, strategy.name());
  HONE_ASSIGN_OR_RETURN(const Job rest,
                        Packed(plan, job, static_cast<int>(ParameterOf(strategy, "pack"))));
  HONE_RETURN_IF_ERROR(loop->add_step(plan, rest, gpu, strategy));
  return SetOverlap(plan, strategy, gpu);
}

Guesses CpuGuesses(const Job& job, const v1::Environment& cpu, const Restriction& only) {
  return kCpuLoop.guesses(job, Hardware(cpu), only.whole() ? SIZE_MAX : kMostGuesses);
}

Status AddCpuStep(v1::Plan& plan, const Job& job, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  return kCpuLoop.add_step(plan, job, cpu, strategy);
}

}  // namespace hone::kernels::product
