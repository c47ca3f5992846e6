#include "kernels/common/cpu.h"

#include <algorithm>
#include <vector>

#include "kernels/families/normgrad/strategies.h"
#include "tuning/family/plan.h"

namespace hone::kernels::normgrad {
namespace {

// One thread's sums down the columns. They run over many rows, and so are f64.
struct Totals {
  std::vector<double> dweight;
  std::vector<double> dbias;
};

template <typename Element>
Totals WriteRows(const Backward& b, i64 begin, i64 end) {
  using Value = Accumulator<Element>;
  const bool centred = b.mean != nullptr;
  std::vector<Value> weight(b.columns, 1);
  for (i64 c = 0; b.weight != nullptr && c < b.columns; ++c)
    weight[c] = Widen(static_cast<const Element*>(b.weight)[c]);

  Totals totals{std::vector<double>(b.columns), std::vector<double>(b.columns)};
  for (i64 r = begin; r < end; ++r) {
    const Element* const dy = static_cast<const Element*>(b.dy) + r * b.columns;
    const Element* const x = static_cast<const Element*>(b.x) + r * b.columns;
    Element* const dx = static_cast<Element*>(b.dx) + r * b.columns;
    Row<Value> row = Row<Value>::Of(b, r, centred);
    Row<double> sums;
    for (i64 c = 0; c < b.columns; ++c) sums.Add(Widen(dy[c]) * weight[c], row.Normal(Widen(x[c])));
    sums.Conclude(b.columns, centred);
    row.slopes = static_cast<Value>(sums.slopes);
    row.projection = static_cast<Value>(sums.projection);
    for (i64 c = 0; c < b.columns; ++c) {
      const Value given = Widen(dy[c]);
      const Value normal = row.Normal(Widen(x[c]));
      totals.dweight[c] += given * normal;
      totals.dbias[c] += given;
      Narrow(row.Gradient(given * weight[c], normal), dx[c]);
    }
  }
  return totals;
}

template <typename Element>
void WriteAll(const Backward& b, const CpuTeam& team) {
  std::vector<Totals> parts(team.threads);
  team.Share(b.rows, [&](i64 thread, i64 begin, i64 end) {
    parts[thread] = WriteRows<Element>(b, begin, end);
  });
  for (const auto& [output, sums] :
       {std::pair(b.dweight, &Totals::dweight), {b.dbias, &Totals::dbias}}) {
    for (i64 c = 0; output != nullptr && c < b.columns; ++c) {
      double total = 0;
      for (const Totals& part : parts) total += (part.*sums)[c];
      Narrow(static_cast<Accumulator<Element>>(total), static_cast<Element*>(output)[c]);
    }
  }
}

}  // namespace

Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction&) {
  return TeamGuesses(cpu, 6 * static_cast<double>(task.backward.rows * task.backward.columns),
                     false);
}

Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  AddHostCall(plan, kCpuFunction,
              {task.BackwardArgument(), ScalarArgument(task.dtype), ScalarArgument(team)});
  return OkStatus();
}

void RunOnCpu(std::span<void* const> arguments) {
  WithFloat(ValueOf<v1::DType>(arguments[1]), [&]<typename Element>(Element) {
    WriteAll<Element>(ValueOf<Backward>(arguments[0]), ValueOf<CpuTeam>(arguments[2]));
  });
}

}  // namespace hone::kernels::normgrad
