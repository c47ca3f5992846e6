#include "kernels/families/matmul/product.h"

#include <algorithm>
#include <vector>

#include "base/numbers.h"
#include "tuning/names.h"
#include "tuning/tensor.h"
#include "tuning/text.h"

namespace hone::matmul {
namespace {

struct Dimension {
  int64_t size = 1;
  int64_t stride = 0;
};

// A tensor as a batch of matrices. `batch` is innermost first, as broadcasting aligns it.
struct Matrices {
  Dimension rows, columns;
  std::vector<Dimension> batch;

  Dimension Batch(size_t i) const { return i < batch.size() ? batch[i] : Dimension{}; }
};

Matrices Split(const v1::Tensor& tensor, bool has_rows, bool has_columns) {
  int next = tensor.shape_size();
  const auto take = [&] {
    --next;
    return Dimension{.size = tensor.shape(next),
                     .stride = tensor.shape(next) == 1 ? 0 : tensor.strides(next)};
  };
  Matrices matrices;
  if (has_columns) matrices.columns = take();
  if (has_rows) matrices.rows = take();
  while (next > 0) matrices.batch.push_back(take());
  return matrices;
}

// The one stride that walks `matrices` through the output's batch, if there is one.
std::optional<Strides> StridesOf(const Matrices& matrices, const Matrices& output) {
  Strides strides{.batch = 0, .row = matrices.rows.stride, .column = matrices.columns.stride};
  int64_t inner = 1;
  for (size_t i = 0; i < output.batch.size(); inner *= output.batch[i++].size) {
    if (output.batch[i].size == 1) continue;
    const int64_t stride = matrices.Batch(i).stride;
    if (inner == 1) strides.batch = stride;
    if (inner > 1 && (stride % inner != 0 || stride / inner != strides.batch)) return std::nullopt;
  }
  return strides;
}

Strides Transposed(const Strides& strides) {
  return {.batch = strides.batch, .row = strides.column, .column = strides.row};
}

std::optional<Lines> LinesOf(const Product& product, Buffer buffer, Dimension rows,
                             Dimension columns, int64_t batch_stride, bool prefer_rows) {
  for (const bool are_rows : {prefer_rows, !prefer_rows}) {
    const Dimension along = are_rows ? columns : rows;
    const Dimension across = are_rows ? rows : columns;
    // A single line has no pitch of its own, so it gets one that costs no alignment.
    const int64_t pitch = across.size == 1 ? RoundUp(along.size, kMaxAlignment) : across.stride;
    if ((along.size != 1 && along.stride != 1) || pitch < along.size) continue;
    const int alignment =
        AlignmentOf(buffer.alignment | (pitch | batch_stride) * ElementBytes(product.dtype));
    return Lines{.slot = buffer.slot,
                 .are_rows = are_rows,
                 .count = across.size,
                 .length = along.size,
                 .pitch = pitch,
                 .batch_stride = batch_stride,
                 .alignment = alignment};
  }
  return std::nullopt;
}

}  // namespace

StatusOr<v1::Tensor> OutputOf(const v1::Tensor& a, const v1::Tensor& b) {
  const auto mismatch = [&](const std::string& why) {
    return BadInput("cannot multiply {} by {}: {}", TensorText(a), TensorText(b), why);
  };
  if (!IsFloat(a.dtype())) return BadInput("it takes f16, bf16, f32 or f64, not {}", TensorText(a));
  if (a.dtype() != b.dtype()) return mismatch("the dtypes differ; convert one");
  if (a.shape().empty() || b.shape().empty())
    return mismatch("a scalar has no dimension to sum over");
  const Matrices left = Split(a, a.shape_size() > 1, true);
  const Matrices right = Split(b, true, b.shape_size() > 1);
  if (left.columns.size != right.rows.size) {
    return mismatch(fmt::format("the shapes are mismatched, with {} columns against {} rows",
                                left.columns.size, right.rows.size));
  }

  std::vector<int64_t> shape;
  for (size_t i = std::max(left.batch.size(), right.batch.size()); i-- > 0;) {
    const int64_t ours = left.Batch(i).size;
    const int64_t theirs = right.Batch(i).size;
    if (ours != theirs && ours != 1 && theirs != 1) {
      return mismatch(fmt::format("the batch sizes {} and {} are mismatched", ours, theirs));
    }
    shape.push_back(ours == 1 ? theirs : ours);
  }
  if (a.shape_size() > 1) shape.push_back(left.rows.size);
  if (b.shape_size() > 1) shape.push_back(right.columns.size);
  return Canonical(MakeTensor(a.dtype(), shape));
}

StatusOr<Product> ProductOf(const v1::Problem& problem) {
  const v1::Tensor& a = problem.inputs(0);
  const v1::Tensor& b = problem.inputs(1);
  const v1::Tensor& c = problem.outputs(0);
  const Matrices left = Split(a, a.shape_size() > 1, true);
  const Matrices right = Split(b, true, b.shape_size() > 1);
  const Matrices output = Split(c, a.shape_size() > 1, b.shape_size() > 1);

  const std::optional<Strides> a_strides = StridesOf(left, output);
  const std::optional<Strides> b_strides = StridesOf(right, output);
  const std::optional<Strides> c_strides = StridesOf(output, output);
  if (!a_strides || !b_strides || !c_strides) {
    return BadInput(
        "the batch dimensions of {} do not merge into one; expand the tensors and make them "
        "contiguous",
        ProblemText(problem));
  }
  int64_t batch = 1;
  for (const Dimension& dimension : output.batch) batch *= dimension.size;
  return Product{.shape = {.batch = batch,
                           .m = left.rows.size,
                           .n = right.columns.size,
                           .k = left.columns.size,
                           .a = *a_strides,
                           .b = *b_strides,
                           .c = *c_strides},
                 .dtype = a.dtype(),
                 .a = {.slot = 0, .alignment = a.alignment()},
                 .b = {.slot = 1, .alignment = b.alignment()},
                 .c = {.slot = 2, .alignment = c.alignment()}};
}

Product WithRowMajorOutput(const Product& product) {
  const Shape& shape = product.shape;
  if (shape.c.column == 1 || shape.c.row != 1) return product;
  return {.shape = {.batch = shape.batch,
                    .m = shape.n,
                    .n = shape.m,
                    .k = shape.k,
                    .a = Transposed(shape.b),
                    .b = Transposed(shape.a),
                    .c = Transposed(shape.c)},
          .dtype = product.dtype,
          .a = product.b,
          .b = product.a,
          .c = product.c};
}

std::optional<Lines> LinesOfA(const Product& product) {
  const Shape& s = product.shape;
  return LinesOf(product, product.a, {s.m, s.a.row}, {s.k, s.a.column}, s.a.batch, true);
}

std::optional<Lines> LinesOfB(const Product& product) {
  const Shape& s = product.shape;
  return LinesOf(product, product.b, {s.k, s.b.row}, {s.n, s.b.column}, s.b.batch, false);
}

std::optional<Lines> LinesOfC(const Product& product) {
  const Shape& s = product.shape;
  return LinesOf(product, product.c, {s.m, s.c.row}, {s.n, s.c.column}, s.c.batch, true);
}

}  // namespace hone::matmul
