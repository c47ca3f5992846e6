#include "client/cpp/autotune/lines.h"

#include <algorithm>

#include "client/cpp/autotune/variation.h"
#include "kernels/launch/tolerance.h"

namespace hone::internal {
namespace {

constexpr int64_t kShortestLine = 3;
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

// A function may rely on their order.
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
  if (input.buffer.dtype == v1::DTYPE_UNSPECIFIED) {
    if (!with_all_inputs) return false;
    HONE_ASSIGN_OR_RETURN(const bool are_links, MayBeLinks(gauges, input, rows, length));
    if (are_links) return false;
  }
  HONE_ASSIGN_OR_RETURN(const bool are_sorted, AreSorted(gauges, input, rows));
  return !are_sorted;
}

}  // namespace

bool IsReduced(const Argument& input, const Evidence& evidence) {
  return input.is_data() && input.role != Argument::Role::kOwned && input.element_bytes > 0 &&
         input.buffer.bytes >= kShortestLine * std::max<int64_t>(evidence.largest_output_bytes, 1);
}

StatusOr<std::vector<Line>> LinesOf(kernels::Gauges& gauges, std::span<const Argument> inputs,
                                    const Evidence& evidence) {
  std::map<std::pair<int64_t, int>, Line, std::greater<>> by_length;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Argument& input = inputs[i];
    if (!input.is_data() || input.role == Argument::Role::kOwned || input.element_bytes == 0)
      continue;
    std::map<int64_t, int> alike;  // A square has two axes of one length.
    for (const auto& [length, step_bytes, row_bytes] : AxesOf(input, evidence)) {
      if (length < kShortestLine) continue;
      kernels::Buffer rows = input.buffer;
      rows.bytes = (length - 1) * step_bytes + row_bytes;
      rows.data = static_cast<char*>(rows.data) + (input.buffer.bytes - rows.bytes);
      Line& line = by_length[{length, alike[length]++}];
      line.length = length;
      line.columns.push_back(
          {i, rows, step_bytes, length * input.element_bytes == input.buffer.bytes});
    }
  }

  std::vector<Line> lines;
  for (const auto& [key, whole] : by_length) {
    Line line{whole.length, {}};
    for (const Line::Column& column : whole.columns) {
      HONE_ASSIGN_OR_RETURN(const bool moves,
                            MayMove(gauges, inputs[column.input], column.rows, line.length,
                                    whole.columns.size() == inputs.size()));
      if (moves) line.columns.push_back(column);
    }
    const auto is_reduced = [&](const auto& column) {
      return IsReduced(inputs[column.input], evidence);
    };
    if (std::ranges::any_of(line.columns, is_reduced)) lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace hone::internal
