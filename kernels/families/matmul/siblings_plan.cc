#include <algorithm>

#include "kernels/families/matmul/siblings.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::matmul {
namespace {

using product::Job;

Status AddApart(v1::Plan& plan, const Job& job, const v1::Environment& device) {
  const Restriction any({});
  const bool is_cpu = device.kind() == v1::DEVICE_KIND_CPU;
  for (const Guess& guess :
       is_cpu ? CpuGuesses(job, device, any) : GpuGuesses(job, Hardware(device), any)) {
    v1::Plan longer = plan;
    if (!(is_cpu ? product::AddCpuStep : product::AddGpuSteps)(longer, job, device, guess.strategy)
             .ok())
      continue;
    plan = std::move(longer);
    return OkStatus();
  }
  return Ineligible("no strategy takes one of its products");
}

}  // namespace

Guesses SiblingsOnCpu(const Siblings&, const v1::Environment&, const Restriction&) {
  return {{MakeStrategy(v1::STRATEGY_KIND_PARALLEL, "apart")}};
}

Guesses SiblingsOnGpu(const Siblings& siblings, const Hardware& gpu, const Restriction& only) {
  Guesses guesses = Shortlist(JoinedGuesses(siblings, gpu), gpu, only);
  guesses.push_back({MakeStrategy(v1::STRATEGY_KIND_GPU, "apart"),
                     guesses.empty() ? 1 : 1.2 * guesses.front().cost});
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

Status AddSiblings(v1::Plan& plan, const Siblings& siblings, const v1::Environment& device,
                   const v1::Strategy& strategy) {
  if (strategy.name() == "hopper") return AddJoined(plan, siblings, device, strategy);
  if (strategy.name() != "apart") return Ineligible("it has no strategy '{}'", strategy.name());
  for (const Job& job : siblings.jobs) HONE_RETURN_IF_ERROR(AddApart(plan, job, device));
  return OkStatus();
}

}  // namespace hone::kernels::matmul
