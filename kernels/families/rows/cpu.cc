#include "kernels/common/cpu.h"

#include <algorithm>
#include <array>

#include "kernels/families/rows/cpu_frame.h"
#include "kernels/families/rows/cpu_micro.h"
#include "kernels/families/rows/strategies.h"
#include "tuning/family/plan.h"

namespace hone::kernels::rows {
namespace {

constexpr i64 kChunk = 2048;  // Its passes stay in L1.

// Works on the columns `begin` to `end` of one row.
template <typename Element>
class Stretch {
 public:
  using Value = Accumulator<Element>;

  Stretch(const Table& table, RowOrder::Offsets offsets, ChunkLoops<Value> loops, i64 begin,
          i64 end)
      : table_(table),
        x_{static_cast<Element*>(table.x.data) + offsets.x, table.x.stride},
        offset_y_(offsets.y),
        loops_(loops),
        begin_(begin),
        end_(end) {}

  Statistic<Value> Gather(Function f, const Frame<Value>& frame) {
    return Gather(f, frame, begin_, CeilDiv(end_ - begin_, kChunk));
  }

  void Map(Function f, const Frame<Value>& frame, const Mapping<Value>& mapping) {
    const Line y{static_cast<Element*>(table_.y.data) + offset_y_, table_.y.stride};
    for (i64 first = begin_; first < end_; first += kChunk) {
      loops_.map(f, mapping, ChunkAt(first, frame), chunk_.data());
      if (const i64 place = mapping.target - first; place >= 0 && place < CountAt(first))
        chunk_[place] = mapping.AtTarget(Widen(x_.At<Element>(mapping.target)), chunk_[place]);
      ForEach(table_.weight, first, [](Value& value, Element& weight) { value *= Widen(weight); });
      ForEach(table_.bias, first, [](Value& value, Element& bias) { value += Widen(bias); });
      ForEach(y, first, [](Value& value, Element& result) { Narrow(value, result); });
    }
  }

 private:
  i64 CountAt(i64 first) const { return std::min(kChunk, end_ - first); }

  // By halves, so that the rounding error grows only with the logarithm of a row's length.
  Statistic<Value> Gather(Function f, const Frame<Value>& frame, i64 first, i64 chunks) {
    if (chunks == 0) return Statistic<Value>::OfNothing(f);
    if (chunks == 1) return loops_.gather(f, ChunkAt(first, frame), first);
    const i64 half = chunks / 2;
    Statistic<Value> gathered = Gather(f, frame, first, half);
    gathered.Merge(f, Gather(f, frame, first + half * kChunk, chunks - half));
    return gathered;
  }

  void ForEach(const Line& line, i64 first, const auto& visit) {
    if (line.data == nullptr) return;
    Element* const elements = &line.At<Element>(first);
    for (i64 i = 0, count = CountAt(first), stride = line.stride; i < count; ++i)
      visit(chunk_[i], elements[i * stride]);
  }

  std::span<const Value> ChunkAt(i64 first, const Frame<Value>& frame) {
    if (frame != Frame<Value>()) {
      ForEach(x_, first,
              [frame](Value& value, Element& element) { value = frame(Widen(element)); });
    } else {
      if constexpr (kSame<Element, Value>) {
        if (x_.stride == 1) return std::span(&x_.At<Element>(first), CountAt(first));
      }
      ForEach(x_, first, [](Value& value, Element& element) { value = Widen(element); });
    }
    return std::span(chunk_).first(CountAt(first));
  }

  const Table& table_;
  Line x_;
  i64 offset_y_;
  ChunkLoops<Value> loops_;
  i64 begin_, end_;
  std::array<Value, kChunk> chunk_;  // NOLINT: written before it is read.
};

// gather(frame) gives the whole row's statistic, and map(frame, mapping) writes its results.
template <typename Element>
void RunRow(Function f, const Table& table, i64 row, i64 offset_y, const auto& gather,
            const auto& map) {
  Frame<Accumulator<Element>> frame;
  auto of_row = gather(frame);
  if (!IsMap(f)) return of_row.template Write<Element>(f, table, offset_y);
  // A row may need a scale, then a rough origin, and then the nearest one to its mean.
  for (int i = 0; i < 3 && frame.Improve(f, of_row, table); ++i) of_row = gather(frame);
  auto mapping = frame.Conclude(f, of_row, table, row);
  if (table.target != nullptr) mapping.Aim(table, row, true);
  map(frame, mapping);
}

// Writes the sum, which then stands in for x.
template <typename Element>
void AddResidual(Table& table, RowOrder& order, const CpuTeam& team) {
  team.Share(table.rows, [&](i64, i64 begin, i64 end) {
    for (i64 row = begin; row < end; ++row) {
      const auto [from, to] = order.Of(row, order.rank);
      const Line x{static_cast<Element*>(table.x.data) + from, table.x.stride};
      const Line residual{static_cast<Element*>(table.residual) + from, table.x.stride};
      const Line sum{static_cast<Element*>(table.sum) + to, table.y.stride};
      for (i64 i = 0; i < table.columns; ++i)
        Narrow(Widen(x.At<Element>(i)) + Widen(residual.At<Element>(i)), sum.At<Element>(i));
    }
  });
  table.x = {table.sum, table.y.stride};
  for (RowOrder::Offsets& strides : order.strides) strides.x = strides.y;
}

// Threads share the rows, or each row if those are few.
template <typename Element>
void RunRows(Function f, const Table& table, const RowOrder& order, const CpuTeam& team) {
  using Value = Accumulator<Element>;
  const auto loops = ChunkLoopsOf<Value>(team.instruction_set);
  if (table.rows >= team.threads) {
    return team.Share(table.rows, [&](i64, i64 begin, i64 end) {
      for (i64 row = begin; row < end; ++row) {
        const RowOrder::Offsets offsets = order.Of(row, order.rank);
        Stretch<Element> all(table, offsets, loops, 0, table.columns);
        RunRow<Element>(
            f, table, row, offsets.y, [&](const auto& frame) { return all.Gather(f, frame); },
            [&](const auto& frame, const auto& mapping) { all.Map(f, frame, mapping); });
      }
    });
  }
  std::vector<Statistic<Value>> parts(team.threads);
  for (i64 row = 0; row < table.rows; ++row) {
    const RowOrder::Offsets offsets = order.Of(row, order.rank);
    const auto gather = [&](const Frame<Value>& frame) {
      team.Share(table.columns, [&](i64 thread, i64 begin, i64 end) {
        parts[thread] = Stretch<Element>(table, offsets, loops, begin, end).Gather(f, frame);
      });
      auto of_row = Statistic<Value>::OfNothing(f);
      for (const Statistic<Value>& part : parts) of_row.Merge(f, part);
      return of_row;
    };
    const auto map = [&](const Frame<Value>& frame, const Mapping<Value>& mapping) {
      team.Share(table.columns, [&](i64, i64 begin, i64 end) {
        Stretch<Element>(table, offsets, loops, begin, end).Map(f, frame, mapping);
      });
    };
    RunRow<Element>(f, table, row, offsets.y, gather, map);
  }
}

}  // namespace

Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction&) {
  return TeamGuesses(
      cpu,
      static_cast<double>(task.table.rows * task.table.columns) * (IsMap(task.function) ? 8 : 2),
      task.dtype != v1::DTYPE_F64);
}

Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  AddHostCall(plan, kCpuFunction,
              {task.TableArgument(), ScalarArgument(task.order), ScalarArgument(task.function),
               ScalarArgument(task.dtype), ScalarArgument(team)});
  return OkStatus();
}

void RunOnCpu(std::span<void* const> arguments) {
  auto table = ValueOf<Table>(arguments[0]);
  auto order = ValueOf<RowOrder>(arguments[1]);
  const auto team = ValueOf<CpuTeam>(arguments[4]);
  WithFloat(ValueOf<v1::DType>(arguments[3]), [&]<typename Element>(Element) {
    if (table.residual != nullptr) AddResidual<Element>(table, order, team);
    RunRows<Element>(ValueOf<Function>(arguments[2]), table, order, team);
  });
}

}  // namespace hone::kernels::rows
