// Guesses and plans for map.cu.
#include <array>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/common/steps.h"
#include "kernels/device/divisor.h"
#include "kernels/families/batchnorm/strategies.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::batchnorm {
namespace {

struct MapChoice {
  int threads = 0;
  int items = 0;
  int vector = 0;  // In bytes.
};

constexpr auto kMapParameters = std::to_array<Parameter<MapChoice>>({
    {"threads", &MapChoice::threads},
    {"items", &MapChoice::items},
    {"vector", &MapChoice::vector},
});

// The threads that have work: as many as whole periods of the channels have vectors.
int64_t StepOf(const MapChoice& c, const Task& task) {
  const int64_t period = task.layer.channels * task.layer.run;
  return CeilDiv(task.layer.count / period, c.items) * period /
         (c.vector / ElementBytes(task.types.element));
}

const char* MapRefusal(const MapChoice& c, const Task& task) {
  if (!IsOneOf(c.threads, {64, 128, 256, 512}) || !IsOneOf(c.items, {1, 2, 4, 8}) ||
      !IsOneOf(c.vector, {2, 4, 8, 16}))
    return "its parameters are out of range";
  if (c.vector < ElementBytes(task.types.element) || c.vector > task.widest_vector)
    return "the tensors do not suit its vectors";
  return StepOf(c, task) > INT32_MAX ? "it would have over 2^31 threads" : nullptr;
}

// More items spread the cost of a thread's factors, until too few threads are left to fill the SMs.
double EstimateUs(const MapChoice& c, const Task& task, const Hardware& gpu) {
  const int size = ElementBytes(task.types.element);
  const double memory = gpu.MemoryUs(2 * static_cast<double>(task.layer.count * size));
  const auto blocks_each =
      static_cast<double>(CeilDiv(CeilDiv(StepOf(c, task), c.threads), gpu.processors()));
  const double instructions = 40 + (10.0 + 4 * c.items) * c.vector / size + 10 * c.items;
  const double on_chip = gpu.InstructionsUs(blocks_each * c.threads * instructions);
  return gpu.LaunchUs() - 1 + Slowest({memory, on_chip}) + 0.15 * on_chip;
}

}  // namespace

Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only) {
  std::vector<MapChoice> choices = Vary<MapChoice>({{}}, &MapChoice::threads, {256, 128, 512, 64});
  choices = Vary(choices, &MapChoice::items, {1, 2, 4, 8});
  Guesses guesses;
  for (const MapChoice& c :
       Vary(choices, &MapChoice::vector, {task.widest_vector, task.widest_vector / 2})) {
    if (MapRefusal(c, task) == nullptr)
      guesses.push_back({StrategyOf("map", c, kMapParameters), EstimateUs(c, task, gpu)});
  }
  return Shortlist(std::move(guesses), gpu, only);
}

Status AddGpuStep(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                  const v1::Strategy& strategy) {
  const auto c = ChoiceOf<MapChoice>(strategy, kMapParameters);
  if (strategy.name() != "map") return Ineligible("the GPU's strategy is named 'map'");
  if (const char* refusal = MapRefusal(c, task)) return Ineligible("{}", refusal);
  const int vector = c.vector / ElementBytes(task.types.element);
  const bool across = task.layer.run == 1;
  const int64_t step = StepOf(c, task);
  v1::KernelStep kernel = KernelNamed("batchnorm", "map");
  kernel.mutable_module()->mutable_constants()->insert({
      {"ELEMENT", ElementName(task.types.element)},
      {"TERM", ElementName(task.types.term)},
      {"VECTOR", std::to_string(vector)},
      {"ITEMS", std::to_string(c.items)},
      {"ACROSS", across ? "true" : "false"},
      {"STATISTICS", task.statistics ? "true" : "false"},
  });
  kernel.mutable_grid()->set_x(CeilDiv(step, c.threads));
  kernel.mutable_block()->set_x(c.threads);
  AddKernel(plan, std::move(kernel), task.LayerArgument(), ScalarArgument(static_cast<u32>(step)),
            ScalarArgument(Divisor::Of(across ? 1 : task.layer.run / vector)),
            ScalarArgument(Divisor::Of(task.layer.channels / (across ? vector : 1))));
  return SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::kernels::batchnorm
