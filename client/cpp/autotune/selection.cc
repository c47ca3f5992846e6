#include "client/cpp/autotune/selection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "kernels/device/element.h"
#include "tuning/problem/tensor.h"

namespace hone::internal {
namespace {

// Rows are searched on the host. These keep that from a model's weights, and within a second.
constexpr size_t kMostTensors = 6;
constexpr int64_t kLongestRow = 1 << 26;

// How an output ends.
struct OutputEnd {
  int64_t elements = 0;
  double last = 0;
  bool is_whole = false;
};

template <typename Element>
StatusOr<std::vector<Element>> LastOf(kernels::Gauges& gauges, const kernels::Buffer& buffer,
                                      int64_t count) {
  std::vector<Element> elements(count);
  const int64_t bytes = count * int64_t{sizeof(Element)};
  const char* const end = static_cast<const char*>(buffer.data) + buffer.bytes;
  HONE_RETURN_IF_ERROR(gauges.Copy(elements.data(), end - bytes, bytes));
  return elements;
}

// Calls `visit` with a vector of a buffer's last floats.
Status WithLastFloats(kernels::Gauges& gauges, const kernels::Buffer& buffer, int64_t count,
                      const auto& visit) {
  Status status;
  kernels::WithElement(buffer.dtype, [&]<typename Element>(Element) {
    StatusOr<std::vector<Element>> floats = LastOf<Element>(gauges, buffer, count);
    status = floats.ok() ? visit(*floats) : floats.status();
  });
  return status;
}

constexpr auto kValueOf = [](auto element) { return static_cast<double>(kernels::Widen(element)); };

auto ExtremeOf(auto& row, bool is_largest) {
  return is_largest ? std::ranges::max_element(row, {}, kValueOf)
                    : std::ranges::min_element(row, {}, kValueOf);
}

template <typename Index>
Status AddIndices(kernels::Gauges& gauges, const kernels::Buffer& output,
                  std::vector<OutputEnd>& endings) {
  constexpr int64_t kWidth = sizeof(Index);
  if (output.bytes % kWidth != 0) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::vector<Index> last, LastOf<Index>(gauges, output, 1));
  endings.push_back({output.bytes / kWidth, static_cast<double>(last[0]), true});
  return OkStatus();
}

// Whole numbers have an ending for each width that an index may have.
StatusOr<std::vector<OutputEnd>> EndingsOf(kernels::Gauges& gauges,
                                           std::span<const kernels::Buffer> outputs,
                                           const std::string& form) {
  std::vector<OutputEnd> endings;
  for (const kernels::Buffer& output : outputs) {
    if (output.bytes == 0) continue;
    if (output.dtype == v1::DTYPE_UNSPECIFIED) {
      HONE_RETURN_IF_ERROR(AddIndices<int32_t>(gauges, output, endings));
      HONE_RETURN_IF_ERROR(AddIndices<int64_t>(gauges, output, endings));
      continue;
    }
    HONE_RETURN_IF_ERROR(WithLastFloats(gauges, output, 1, [&](const auto& last) {
      endings.push_back({output.bytes / ElementBytes(output.dtype), kValueOf(last[0])});
      return OkStatus();
    }));
  }
  const auto words = absl::StripTrailingAsciiWhitespace(form);  // A lone integer is the last.
  if (int64_t number = 0; absl::SimpleAtoi(words.substr(words.rfind(' ') + 1), &number))
    endings.push_back({1, static_cast<double>(number), true});
  return endings;
}

StatusOr<std::optional<Selection>> SelectionFrom(kernels::Gauges& gauges, const Argument& input,
                                                 const OutputEnd& ending) {
  std::optional<Selection> found;
  if (!input.is_data() || input.buffer.dtype == v1::DTYPE_UNSPECIFIED) return found;
  const int64_t elements = input.buffer.bytes / ElementBytes(input.buffer.dtype);
  const int64_t length = elements / ending.elements;
  if (elements % ending.elements != 0 || length < 3 || length > kLongestRow) return found;
  HONE_RETURN_IF_ERROR(WithLastFloats(gauges, input.buffer, length, [&](const auto& row) {
    for (const bool is_largest : {false, true}) {
      const auto extreme = ExtremeOf(row, is_largest);
      const int64_t place = extreme - row.begin();
      const bool matches = ending.is_whole ? ending.last == static_cast<double>(place)
                                           : std::abs(ending.last) == std::abs(kValueOf(*extreme));
      // A row that has it first may be sorted, and must stay so.
      if (matches && place > 0 && place < length - 1) found = {input.name, length, is_largest};
    }
    return OkStatus();
  }));
  return found;
}

}  // namespace

StatusOr<std::optional<Selection>> FindSelection(kernels::Gauges& gauges,
                                                 std::span<const Argument> arguments,
                                                 std::span<const kernels::Buffer> outputs,
                                                 const std::string& form) {
  if (arguments.size() > kMostTensors || outputs.size() > kMostTensors) return std::nullopt;
  HONE_ASSIGN_OR_RETURN(const std::vector<OutputEnd> endings, EndingsOf(gauges, outputs, form));
  for (const Argument& input : arguments) {
    for (const OutputEnd& ending : endings) {
      HONE_ASSIGN_OR_RETURN(std::optional<Selection> found, SelectionFrom(gauges, input, ending));
      if (found) return found;
    }
  }
  return std::nullopt;
}

Status MoveToEnd(kernels::Gauges& gauges, const kernels::Buffer& input,
                 const Selection& selection) {
  if (input.dtype == v1::DTYPE_UNSPECIFIED) return OkStatus();
  const int64_t bytes = selection.row_length * ElementBytes(input.dtype);
  if (bytes > input.bytes) return OkStatus();
  return WithLastFloats(gauges, input, selection.row_length, [&](auto& row) {
    const auto extreme = *ExtremeOf(row, selection.is_largest);
    const auto last = row.back();
    std::ranges::replace(row, kValueOf(extreme), last, kValueOf);
    row.back() = extreme;
    return gauges.Copy(static_cast<char*>(input.data) + input.bytes - bytes, row.data(), bytes);
  });
}

}  // namespace hone::internal
