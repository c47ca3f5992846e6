#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/matmul/joined.h"
#include "kernels/families/matmul/siblings.h"
#include "kernels/product/gpu/hopper.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::matmul {
namespace {

using product::HopperChoice;
using product::HopperOperands;
using product::HopperParts;
using product::Job;

// The columns of an output that a cluster makes.
int64_t UnitWidth(const HopperChoice& c) {
  return c.swap != 0 ? c.tile_m * c.cluster_m : c.tile_n * c.cluster_n;
}

// With a gate, both products go straight from their sums to the first one's output.
std::vector<Job> JoinedJobs(const Siblings& siblings) {
  std::vector<Job> jobs = siblings.jobs;
  for (Job& job : jobs) {
    if (siblings.gate) job.product.fusion = {};
  }
  return jobs;
}

// One product whose columns are those of all, each filled up to whole units.
Job SideBySide(const Siblings& siblings, int64_t unit) {
  Job whole = JoinedJobs(siblings).front();
  product::Shape& s = whole.product.shape;
  s.n = 0;
  for (const Job& job : siblings.jobs)
    s.n += RoundUp(job.product.shape.n, siblings.gate ? kGateLines : unit);
  for (Strides* strides : {&s.b, &s.c}) {
    if (strides->column == 1) strides->row = s.n;
  }
  return whole;
}

// A thread must hold a gate's sum and its partner's.
bool HoldsPairs(const HopperChoice& c) {
  if (c.swap == 0) return c.tile_n % (2 * kGateLines) == 0;
  return c.tile_m / (c.ping_pong != 0 ? 1 : c.consumers) % (2 * kGateLines) == 0;
}

StatusOr<std::vector<HopperParts>> PartsOfEach(const Siblings& siblings, const HopperChoice& choice,
                                               const HopperOperands& whole, hopper::Geometry shape,
                                               const v1::Environment& gpu) {
  if (siblings.gate) (choice.swap != 0 ? shape.tile_m : shape.tile_n) = kGateLines;
  const auto kind = [](const HopperOperands& of) {
    return std::tuple(of.a_along_k(), of.b_along_k(), of.c ? of.c->grain : 0,
                      FormulaText(of.product));
  };
  std::vector<HopperParts> parts;
  for (const Job& job : JoinedJobs(siblings)) {
    HONE_ASSIGN_OR_RETURN(const HopperOperands own, HopperOperandsOf(job, gpu, choice.swap != 0));
    if (kind(own) != kind(whole)) return Ineligible("the products do not all lie alike");
    parts.push_back(HopperPartsOf(job, choice, own, shape));
  }
  return parts;
}

Status AddJoined(v1::Plan& plan, const Siblings& siblings, const v1::Environment& gpu,
                 const v1::Strategy& strategy) {
  const HopperChoice choice = HopperChoice::Of(strategy);
  const int64_t unit = std::max<int64_t>(UnitWidth(choice), 1);
  const Job job = SideBySide(siblings, unit);
  HONE_ASSIGN_OR_RETURN(const HopperOperands whole, HopperOperandsOf(job, gpu, choice.swap != 0));
  HONE_ASSIGN_OR_RETURN(auto started, StartHopperKernel(plan, job, choice, whole, gpu));
  auto& [kernel, shape] = started;
  if (siblings.gate && !HoldsPairs(choice)) return Ineligible("its tile parts a gate's pairs");
  HONE_ASSIGN_OR_RETURN(auto parts, PartsOfEach(siblings, choice, whole, shape, gpu));

  const auto units = [&](size_t i) {
    return static_cast<int>(CeilDiv(siblings.jobs[i].product.shape.n, unit));
  };
  const Seams seams{units(0), units(0) + units(1)};
  kernel.mutable_module()->set_source("kernels/families/matmul/joined.cu");
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["SWAP"] = std::to_string(choice.swap);
  constants["GATE"] = std::to_string(static_cast<int>(siblings.gate.value_or(Op::kSum)));
  const bool swaps = choice.swap != 0;
  AddArguments(kernel, Attach("A", parts[0].a.part, kernel), Attach("B", parts[0].b.part, kernel),
               ScalarArgument(seams), swaps ? parts[0].b.map : parts[0].a.map);
  parts.resize(3, HopperParts(parts.back()));
  for (const HopperParts& own : parts)
    AddArguments(kernel, swaps ? own.a.map : own.b.map, own.output_map, own.epilogue.argument);
  AddKernel(plan, std::move(kernel));
  return SetOverlap(plan, strategy, gpu);
}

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
  Guesses guesses = product::kHopperLoop.guesses(SideBySide(siblings, 1), gpu, SIZE_MAX);
  std::erase_if(guesses, [&](const Guess& guess) {
    return siblings.gate && !HoldsPairs(HopperChoice::Of(guess.strategy));
  });
  guesses = Shortlist(std::move(guesses), gpu, only);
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
