// The CPU's loops over a chunk of a row that is contiguous and already widened.
#pragma once

#include <span>

#include "kernels/families/rows/statistic.h"

namespace hone::kernels::rows {

template <typename Value>
struct ChunkLoops {
  // The statistic of a chunk that starts at the column `first`.
  Statistic<Value> (*gather)(Function f, std::span<const Value> x, i64 first);
  void (*map)(Function f, Mapping<Value> mapping, std::span<const Value> x, Value* y);
};

// For an index of kInstructionSets, or kPortable. Only float has vector loops.
template <typename Value>
ChunkLoops<Value> ChunkLoopsOf(i64 instruction_set);

}  // namespace hone::kernels::rows
