#include "kernels/common/cpu.h"

#include <vector>

#include "kernels/families/batchnorm/strategies.h"
#include "tuning/family/plan.h"

namespace hone::kernels::batchnorm {
namespace {

template <typename Element, typename Term>
void Map(const Layer& layer, const CpuTeam& team) {
  using Value = Accumulator<Element>;
  const auto widened = [&](const void* terms, Value absent) {
    std::vector<Value> values(layer.channels, absent);
    for (i64 c = 0; terms != nullptr && c < layer.channels; ++c)
      values[c] = Widen(static_cast<const Term*>(terms)[c]);
    return values;
  };
  const std::vector<Value> mean = widened(layer.mean, 0);
  const std::vector<Value> variance = widened(layer.variance, 1);
  const std::vector<Value> bias = widened(layer.bias, 0);
  std::vector<Value> factor = widened(layer.weight, 1);
  for (i64 c = 0; c < layer.channels; ++c) {
    const Value deviation = std::sqrt(variance[c] + static_cast<Value>(layer.eps));
    factor[c] /= deviation;
    if (layer.saved_mean == nullptr) continue;
    static_cast<Value*>(layer.saved_mean)[c] = mean[c];
    static_cast<Value*>(layer.saved_rstd)[c] = 1 / deviation;
  }

  const auto write = [&, x = static_cast<const Element*>(layer.x),
                      y = static_cast<Element*>(layer.y)](i64 index, i64 c) {
    Narrow((Widen(x[index]) - mean[c]) * factor[c] + bias[c], y[index]);
  };
  // A line has each channel once, or one channel throughout.
  const i64 length = layer.run == 1 ? layer.channels : layer.run;
  team.Share(layer.count / length, [&](i64, i64 begin, i64 end) {
    for (i64 line = begin; line < end; ++line) {
      const i64 channel = line % layer.channels;
      for (i64 i = 0; i < length; ++i) write(line * length + i, layer.run == 1 ? i : channel);
    }
  });
}

}  // namespace

Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction&) {
  return TeamGuesses(cpu, static_cast<double>(task.layer.count), false);
}

Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  AddHostCall(plan, kCpuFunction,
              {task.LayerArgument(), ScalarArgument(task.types), ScalarArgument(team)});
  return OkStatus();
}

void RunOnCpu(std::span<void* const> arguments) {
  ValueOf<Types>(arguments[1]).Visit([&]<typename Element, typename Term>(Element, Term) {
    Map<Element, Term>(ValueOf<Layer>(arguments[0]), ValueOf<CpuTeam>(arguments[2]));
  });
}

}  // namespace hone::kernels::batchnorm
