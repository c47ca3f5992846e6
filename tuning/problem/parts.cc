#include "tuning/problem/parts.h"

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone {

bool LiesInRows(const v1::Problem& problem) {
  const auto is_rows = [&](const v1::Tensor& tensor) {
    return tensor.shape_size() > 0 && tensor.shape(0) == problem.inputs(0).shape(0) &&
           ElementCount(tensor) > 0 && IsDense(tensor) &&
           tensor.strides(0) * tensor.shape(0) == ElementCount(tensor);
  };
  return is_rows(problem.inputs(0)) && std::ranges::all_of(problem.outputs(), is_rows);
}

v1::Problem WithRows(v1::Problem problem, int64_t rows) {
  problem.mutable_inputs(0)->set_shape(0, rows);
  for (v1::Tensor& output : *problem.mutable_outputs()) output.set_shape(0, rows);
  return problem;
}

int64_t BytesOfRow(const v1::Problem& problem) {
  int64_t bytes = SpanBytes(problem.inputs(0));
  for (const v1::Tensor& output : problem.outputs()) bytes += SpanBytes(output);
  return bytes / problem.inputs(0).shape(0);
}

std::optional<v1::Problem> SlabOf(v1::Problem problem, int cut_outputs, int64_t bytes) {
  if (cut_outputs == 0 || ElementCount(problem.outputs(0)) == 0) return std::nullopt;
  v1::Tensor& input = *problem.mutable_inputs(0);
  const int64_t all = input.shape(0);
  int64_t row_elements = 0;
  for (int i = 0; i < cut_outputs; ++i) row_elements += ElementCount(problem.outputs(i)) / all;
  const int64_t fit = std::max<int64_t>(bytes / ElementBytes(v1::DTYPE_F64) / row_elements, 1);
  if (fit >= all) return std::nullopt;

  const int64_t rows = CeilDiv(all, CeilDiv(all, fit));
  input.set_shape(0, rows);
  input.set_alignment(
      AlignmentOf(input.alignment() | input.strides(0) * ElementBytes(input.dtype())));
  for (int i = 0; i < cut_outputs; ++i) problem.mutable_outputs(i)->set_shape(0, rows);
  return problem;
}

int64_t BatchRows(int64_t batch_size, bool dynamic, int64_t free_bytes, int64_t row_bytes) {
  const int64_t fit = free_bytes / row_bytes;
  const int64_t wanted = dynamic ? std::clamp(fit / 4, batch_size / 4, 4 * batch_size) : batch_size;
  return std::max<int64_t>(std::min(wanted, fit), 1);
}

}  // namespace hone
