#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "kernels/device/coding.h"
#include "kernels/families/experts/strategies.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::experts {
namespace {

constexpr size_t kMostOfAProduct = 24;  // Of its strategies. Each pair of them is a guess.

// The best of one main loop's, without `overlap`.
Guesses BestOf(Guesses guesses, std::string_view loop) {
  std::set<std::string> seen;
  for (Guess& guess : guesses) guess.strategy.mutable_parameters()->erase("overlap");
  std::erase_if(guesses, [&](const Guess& guess) {
    return guess.strategy.name() != loop || !seen.insert(StrategyText(guess.strategy)).second;
  });
  guesses.resize(std::min(guesses.size(), kMostOfAProduct));
  return guesses;
}

Guesses LoopGuesses(const product::Job& job, const Hardware& gpu, const std::string& loop) {
  v1::Problem only;
  (*only.mutable_attributes())["only"] = loop;
  return BestOf(product::GpuGuesses(job, gpu, Restriction(only)), loop);
}

// With `joined`, the gate's product and its partner's are one launch.
Guesses UpGuesses(const product::Siblings& up, const Hardware& gpu, const std::string& loop) {
  Guesses guesses = BestOf(JoinedGuesses(up, gpu), loop);
  for (Guess& guess : guesses) (*guess.strategy.mutable_parameters())["joined"] = 1;
  if (v1::Plan plan;
      !guesses.empty() && AddJoined(plan, up, gpu.environment(), guesses[0].strategy).ok())
    return guesses;
  // The partner's weights lie no better than the gate's.
  guesses = LoopGuesses(up.jobs.back(), gpu, loop);
  for (Guess& guess : guesses) guess.cost *= 2;
  return guesses;
}

void AddPart(v1::Strategy& whole, const std::string& prefix, const v1::Strategy& part) {
  for (const auto& [name, value] : part.parameters())
    (*whole.mutable_parameters())[prefix + name] = value;
  for (const auto& [name, word] : part.words()) (*whole.mutable_words())[prefix + name] = word;
}

v1::Strategy PartOf(const v1::Strategy& whole, const std::string& prefix) {
  v1::Strategy part = MakeStrategy(v1::STRATEGY_KIND_GPU, whole.name());
  for (const auto& [name, value] : whole.parameters()) {
    if (name.starts_with(prefix)) (*part.mutable_parameters())[name.substr(prefix.size())] = value;
  }
  for (const auto& [name, word] : whole.words()) {
    if (name.starts_with(prefix)) (*part.mutable_words())[name.substr(prefix.size())] = word;
  }
  return part;
}

// The elements of its rows that can move as one.
int64_t WidthOf(const v1::Tensor& matrix) {
  const int64_t size = ElementBytes(matrix.dtype());
  const bool in_vectors =
      matrix.strides(1) == 1 &&
      (matrix.alignment() | (matrix.strides(0) | matrix.shape(1)) * size) % 16 == 0;
  return in_vectors ? 16 / size : 1;
}

v1::KernelStep RowKernel(std::string_view name, const v1::Tensor& matrix) {
  v1::KernelStep kernel = KernelNamed("experts", name);
  kernel.mutable_module()->mutable_constants()->insert(
      {{"ELEMENT", ElementName(matrix.dtype())}, {"WIDTH", std::to_string(WidthOf(matrix))}});
  return kernel;
}

void AddGather(v1::Plan& plan, const Layer& layer, const Workspace& workspace, int processors) {
  v1::KernelStep kernel = RowKernel("gather", layer.problem.inputs(0));
  (*kernel.mutable_module()->mutable_constants())["INDEX"] =
      layer.problem.inputs(1).dtype() == v1::DTYPE_I64 ? "i64" : "int";
  const int64_t share = std::max<int64_t>(CeilDiv(layer.pairs(), processors), 4);
  kernel.mutable_grid()->set_x(CeilDiv(layer.pairs(), share));
  kernel.mutable_block()->set_x(32 * std::min<int64_t>(share, 32));
  kernel.set_shared_bytes(2 * layer.experts * sizeof(int));
  AddKernel(plan, std::move(kernel), RoutingArgument(layer, workspace),
            ScalarArgument(static_cast<int>(share)));
}

void AddQuantising(v1::Plan& plan, const Layer& layer, const Rows& from, const Rows& to) {
  if (!layer.is_fp8()) return;
  v1::KernelStep kernel = KernelNamed("experts", "quantise");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(layer.dtype());
  kernel.mutable_grid()->set_x(CeilDiv(layer.pairs() * from.pitch / kBlockSide, 16));
  kernel.mutable_block()->set_x(256);
  AddKernel(plan, std::move(kernel), QuantisingArgument(layer, from, to));
}

void AddCombine(v1::Plan& plan, const Layer& layer, const Workspace& workspace) {
  v1::KernelStep kernel = RowKernel("combine", layer.problem.outputs(0));
  (*kernel.mutable_module()->mutable_constants())["SHARE"] =
      ElementName(layer.problem.inputs(2).dtype());
  kernel.mutable_grid()->set_x(layer.tokens);
  kernel.mutable_grid()->set_y(
      std::min<int64_t>(CeilDiv(layer.hidden, 128 * WidthOf(layer.problem.outputs(0))), 64));
  kernel.mutable_block()->set_x(128);
  AddKernel(plan, std::move(kernel), RoutingArgument(layer, workspace));
}

}  // namespace

Guesses GpuGuesses(const Layer& layer, const Hardware& gpu, const Restriction& only) {
  v1::Plan plan;
  const Workspace workspace(plan, layer, layer.dtype(), true);
  Guesses all;
  for (const std::string loop : {"hopper", "portable"}) {
    if (!only.Admits(loop) || (!all.empty() && !only.whole())) continue;
    const Guesses downs = LoopGuesses(DownOf(layer, workspace), gpu, loop);
    const Guesses ups = UpGuesses(UpOf(layer, workspace), gpu, loop);
    for (size_t i = 0; i < ups.size(); ++i) {
      for (size_t j = 0; j < downs.size(); ++j) {
        // The two times add up, so a pair whose halves are both new tells the most.
        const double distance = i == j ? 1 : 1.03;
        Guess& guess = all.emplace_back(MakeStrategy(v1::STRATEGY_KIND_GPU, loop),
                                        distance * (ups[i].cost + downs[j].cost));
        AddPart(guess.strategy, "up_", ups[i].strategy);
        AddPart(guess.strategy, "down_", downs[j].strategy);
      }
    }
  }
  return WithSimple(Shortlist(std::move(all), gpu, only));
}

Status AddGpuSteps(v1::Plan& plan, const Layer& layer, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  const Workspace workspace(plan, layer, layer.dtype(), true);
  AddGather(plan, layer, workspace, gpu.processors());
  AddQuantising(plan, layer, workspace.outer, workspace.outer_in);
  const product::Siblings up = UpOf(layer, workspace);
  if (const v1::Strategy part = PartOf(strategy, "up_"); ParameterOf(part, "joined") != 0) {
    HONE_RETURN_IF_ERROR(AddJoined(plan, up, gpu, part));
  } else {
    for (const product::Job& job : up.jobs)
      HONE_RETURN_IF_ERROR(product::AddGpuSteps(plan, job, gpu, part));
  }
  AddQuantising(plan, layer, workspace.inner, workspace.inner_in);
  HONE_RETURN_IF_ERROR(
      product::AddGpuSteps(plan, DownOf(layer, workspace), gpu, PartOf(strategy, "down_")));
  AddCombine(plan, layer, workspace);
  return strategy.name() == "simple" ? OkStatus() : SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::kernels::experts
