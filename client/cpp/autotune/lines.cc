#include "client/cpp/autotune/lines.h"

#include <algorithm>

#include "client/cpp/autotune/variation.h"
#include "kernels/launch/tolerance.h"

namespace hone::internal {
namespace {

constexpr int64_t kShortestLine = 3;
constexpr int64_t kMostColumns = 32;
constexpr int64_t kLongestRead = 1 << 20;

// A span has no shape. If it has whole rows or columns for an output's elements, those are axes
// too.
std::vector<Argument::Axis> AxesOf(const Argument& input, const Evidence& evidence) {
  const int64_t width = input.element_bytes;
  const int64_t elements = input.buffer.bytes / width;
  std::vector<Argument::Axis> axes = input.axes;
  for (const int64_t outputs : evidence.output_counts) {
    if (input.axes.size() <= 1 && outputs > 1 && elements % outputs == 0)
      axes.insert(axes.end(), {{elements / outputs, width, width},
                               {elements / outputs, outputs * width, outputs * width}});
  }
  int64_t used = 1;
  for (const Argument::Axis& axis : input.axes) used *= axis.length;
  if (input.axes.empty() || (input.axes.size() > 1 && used == elements))
    axes.push_back({elements, width, width});
  return axes;
}

StatusOr<bool> AreSorted(kernels::Gauges& gauges, const Argument& input,
                         const kernels::Buffer& rows) {
  std::string bytes;
  for (int64_t some = 64 * int64_t{input.element_bytes}; std::ssize(bytes) < rows.bytes;
       some *= 64) {
    bytes.resize(std::min(some, rows.bytes));
    HONE_RETURN_IF_ERROR(gauges.Copy(bytes.data(), rows.data, std::ssize(bytes)));
    const std::vector<double> numbers = NumbersIn(bytes, input);
    if (!std::ranges::is_sorted(numbers) && !std::ranges::is_sorted(numbers, std::greater()))
      return false;
    if (some > kLongestRead) break;
  }
  return true;
}

// Whole numbers that reach about as far as there are rows may be links between those rows. In
// another order, they could form a cycle.
StatusOr<bool> MayBeLinks(kernels::Gauges& gauges, const Argument& input,
                          const kernels::Buffer& rows, int64_t length) {
  HONE_ASSIGN_OR_RETURN(const std::string sample,
                        SampleOf(rows, std::bind_front(&kernels::Gauges::Copy, &gauges)));
  const double reach = std::ranges::max(NumbersIn(sample, input)) / static_cast<double>(length);
  return reach >= 0.5 && reach <= 1;
}

// Beside an input that stays as it is, whole numbers may say how much of that there is.
StatusOr<bool> MayMove(kernels::Gauges& gauges, const Argument& input, const kernels::Buffer& rows,
                       int64_t length, bool with_all_inputs) {
  if (input.buffer.dtype != v1::DTYPE_UNSPECIFIED) return true;
  if (!with_all_inputs) return false;
  HONE_ASSIGN_OR_RETURN(const bool are_links, MayBeLinks(gauges, input, rows, length));
  return !are_links;
}

// An axis recurs within the longer ones. A few recurrences are a table's columns, of which a
// function may read any one. Of many, the last stands for all.
void AddColumns(size_t place, const Argument& input, const Argument::Axis& axis, Line& line) {
  const int64_t period = axis.length * axis.step_bytes;
  const int64_t total = input.buffer.bytes;
  const bool is_table =
      input.axes.size() > 1 && total % period == 0 && total / period <= kMostColumns;
  const int64_t count = is_table ? total / period : 1;
  for (int64_t i = 0; i < count; ++i) {
    kernels::Buffer rows = input.buffer;
    rows.bytes = period - axis.step_bytes + axis.row_bytes;
    rows.data = static_cast<char*>(rows.data) + (total - i * period - rows.bytes);
    line.columns.push_back(
        {place, rows, axis.step_bytes, axis.length * input.element_bytes == total});
  }
}

// A list knows its own length, so it does not count.
bool CoversAll(const Line& line, std::span<const Argument> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].role != Argument::Role::kMirror &&
        std::ranges::count(line.columns, i, &Line::Column::input) == 0)
      return false;
  }
  return true;
}

bool HasRows(const Argument& input) {
  if (input.role == Argument::Role::kMirror) return true;
  return input.is_data() && input.role != Argument::Role::kOwned && input.element_bytes > 0;
}

}  // namespace

bool IsReduced(const Argument& input, const Evidence& evidence) {
  if (input.role == Argument::Role::kMirror) return true;  // The outputs count its list too.
  return HasRows(input) &&
         input.buffer.bytes >= kShortestLine * std::max<int64_t>(evidence.largest_output_bytes, 1);
}

StatusOr<std::vector<Line>> LinesOf(kernels::Gauges& gauges, std::span<const Argument> inputs,
                                    const Evidence& evidence) {
  std::map<std::pair<int64_t, int>, Line, std::greater<>> by_length;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Argument& input = inputs[i];
    if (!HasRows(input)) continue;
    std::map<int64_t, int> alike;  // A square has two axes of one length.
    for (const Argument::Axis& axis : AxesOf(input, evidence)) {
      if (axis.length < kShortestLine) continue;
      Line& line = by_length[{axis.length, alike[axis.length]++}];
      line.length = axis.length;
      AddColumns(i, input, axis, line);
    }
  }

  std::vector<Line> lines;
  for (const auto& [key, whole] : by_length) {
    const bool with_all_inputs = CoversAll(whole, inputs);
    Line unsorted{whole.length, {}};
    for (const Line::Column& column : whole.columns) {
      const Argument& input = inputs[column.input];
      HONE_ASSIGN_OR_RETURN(const bool moves,
                            MayMove(gauges, input, column.rows, whole.length, with_all_inputs));
      if (!moves) continue;
      HONE_ASSIGN_OR_RETURN(const bool is_sorted, AreSorted(gauges, input, column.rows));
      if (is_sorted) {
        lines.push_back({whole.length, {column}, true});
      } else {
        unsorted.columns.push_back(column);
      }
    }
    lines.push_back(std::move(unsorted));
  }
  std::erase_if(lines, [&](const Line& line) {
    return std::ranges::none_of(line.columns, [&](const Line::Column& column) {
      return IsReduced(inputs[column.input], evidence);
    });
  });
  return lines;
}

}  // namespace hone::internal
