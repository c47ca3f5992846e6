#include "kernels/families/common/cpu.h"

#include <algorithm>
#include <array>

#include "kernels/families/rows/cpu_micro.h"
#include "kernels/families/rows/strategies.h"
#include "tuning/plan.h"

namespace hone::rows {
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

  Statistic<Value> Gather(Function f) {
    auto gathered = Statistic<Value>::OfNothing(f);
    for (i64 first = begin_; first < end_; first += kChunk)
      gathered.Merge(f, loops_.gather(f, ChunkAt(first), first));
    return gathered;
  }

  void Finish(Function f, const Statistic<Value>& of_row) {
    if (!IsMap(f)) return of_row.template Write<Element>(f, table_, offset_y_);
    const Line y{static_cast<Element*>(table_.y.data) + offset_y_, table_.y.stride};
    for (i64 first = begin_; first < end_; first += kChunk) {
      const std::span<const Value> x = ChunkAt(first);
      loops_.map(f, of_row.MappingOf(f, table_), x, chunk_.data());
      ForEach(table_.weight, first, [](Value& value, Element& weight) { value *= Widen(weight); });
      ForEach(table_.bias, first, [](Value& value, Element& bias) { value += Widen(bias); });
      ForEach(y, first, [](Value& value, Element& result) { Narrow(value, result); });
    }
  }

 private:
  i64 CountAt(i64 first) const { return std::min(kChunk, end_ - first); }

  void ForEach(const Line& line, i64 first, const auto& visit) {
    if (line.data == nullptr) return;
    Element* const elements = &line.At<Element>(first);
    for (i64 i = 0, count = CountAt(first), stride = line.stride; i < count; ++i)
      visit(chunk_[i], elements[i * stride]);
  }

  std::span<const Value> ChunkAt(i64 first) {
    if constexpr (kSame<Element, Value>) {
      if (x_.stride == 1) return std::span(&x_.At<Element>(first), CountAt(first));
    }
    ForEach(x_, first, [](Value& value, Element& element) { value = Widen(element); });
    return std::span(chunk_).first(CountAt(first));
  }

  const Table& table_;
  Line x_;
  i64 offset_y_;
  ChunkLoops<Value> loops_;
  i64 begin_, end_;
  std::array<Value, kChunk> chunk_;  // NOLINT: written before it is read.
};

// Threads share the rows, or each row if those are few.
template <typename Element>
void RunRows(Function f, const Table& table, const RowOrder& order, const CpuTeam& team) {
  using Value = Accumulator<Element>;
  const auto loops = ChunkLoopsOf<Value>(team.instruction_set);
  if (table.rows >= team.threads) {
    return team.Share(table.rows, [&](i64, i64 begin, i64 end) {
      for (i64 row = begin; row < end; ++row) {
        Stretch<Element> stretch(table, order.Of(row, order.rank), loops, 0, table.columns);
        const Statistic<Value> of_row = stretch.Gather(f);
        stretch.Finish(f, of_row);
        if (HasStatistics(f)) of_row.MappingOf(f, table).WriteStatistics(table, row);
      }
    });
  }
  std::vector<Statistic<Value>> parts(team.threads);
  for (i64 row = 0; row < table.rows; ++row) {
    const auto stretch = [&](i64 begin, i64 end) {
      return Stretch<Element>(table, order.Of(row, order.rank), loops, begin, end);
    };
    team.Share(table.columns, [&](i64 thread, i64 begin, i64 end) {
      parts[thread] = stretch(begin, end).Gather(f);
    });
    auto of_row = Statistic<Value>::OfNothing(f);
    for (const Statistic<Value>& part : parts) of_row.Merge(f, part);
    if (HasStatistics(f)) of_row.MappingOf(f, table).WriteStatistics(table, row);
    if (IsMap(f)) {
      team.Share(table.columns,
                 [&](i64, i64 begin, i64 end) { stretch(begin, end).Finish(f, of_row); });
    } else {
      stretch(0, 0).Finish(f, of_row);
    }
  }
}

}  // namespace

Guesses CpuGuesses(const Task& task, const v1::Environment& cpu) {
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
  WithFloat(ValueOf<v1::DType>(arguments[3]), [&]<typename Element>(Element) {
    RunRows<Element>(ValueOf<Function>(arguments[2]), ValueOf<Table>(arguments[0]),
                     ValueOf<RowOrder>(arguments[1]), ValueOf<CpuTeam>(arguments[4]));
  });
}

}  // namespace hone::rows
