// Sums of squares are accurate only for values of moderate size near zero. A norm therefore looks
// at any other row through a frame, in which it is such a row.
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/families/rows/statistic.h"

namespace hone::kernels::rows {

template <typename Value>
struct Frame {
  Value scale = 1;  // A power of two.
  Value origin = 0;

  bool operator==(const Frame&) const = default;

  Value operator()(Value x) const { return x * scale - origin; }

  // Moves to a better frame, if there is one for a row that has this statistic in the present one.
  bool Improve(Function f, const Statistic<Value>& seen, const Table& table) {
    if (IsSoftmax(f)) return false;
    // The step brings whatever overflowed or was tiny well inside the range.
    constexpr auto kTiny = Value(sizeof(Value) == 4 ? 0x1p-60 : 0x1p-500);
    constexpr auto kStep = Value(sizeof(Value) == 4 ? 0x1p88 : 0x1p600);
    const bool centres = f == Function::kLayerNorm;
    const Value of_mean = centres ? seen.value * seen.value * seen.count : 0;
    const Value squares = centres ? seen.spread + of_mean : seen.value;
    const bool vanishes =
        squares < kTiny && table.eps < (f == Function::kL2Norm ? sqrt(kTiny) : kTiny);
    if ((vanishes || !std::isfinite(squares)) && *this == Frame()) {
      scale = vanishes ? kStep : 1 / kStep;
      return true;
    }
    // The mean's rounding is divided by the deviation, so it shows once the mean is several of
    // those.
    const bool moves = centres && of_mean >= 16 * seen.spread && origin + seen.value != origin;
    if (moves) origin += seen.value;
    return moves;
  }

  // From the elements in this frame to their results. It also writes the row's statistics.
  Mapping<Value> Conclude(Function f, const Statistic<Value>& seen, const Table& table,
                          i64 row) const {
    Mapping<Value> mapping = seen.MappingOf(f, table);
    Mapping<Value> outside{origin + mapping.shift, mapping.factor};
    if (scale != 1 || (HasStatistics(f) && std::isinf(mapping.factor))) {
      const long double inverse = InverseLength(f, seen, table);
      outside = {outside.shift / scale, static_cast<Value>(inverse)};
      // A constant row is zeros in the frame, and only an eps of zero may turn those into NaNs.
      const long double most = table.eps > 0 ? std::numeric_limits<Value>::max() : kInfinity<Value>;
      mapping.factor = static_cast<Value>(std::min(inverse / scale, most));
    }
    if (HasStatistics(f)) outside.WriteStatistics(table, row);
    return mapping;
  }

 private:
  // What the norm multiplies by outside the frame, where the squares need a wider exponent.
  long double InverseLength(Function f, const Statistic<Value>& seen, const Table& table) const {
    const long double framed = f == Function::kLayerNorm ? seen.spread : seen.value;
    const long double squares = framed / scale / scale;
    if (f == Function::kL2Norm) return 1 / std::max<long double>(sqrt(squares), table.eps);
    return 1 / sqrt(squares / table.columns + table.eps);
  }
};

}  // namespace hone::kernels::rows
