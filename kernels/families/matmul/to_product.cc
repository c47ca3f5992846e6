#include "kernels/families/matmul/to_product.h"

#include <algorithm>
#include <vector>

#include "kernels/families/matmul/signature.h"
#include "kernels/product/arguments.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {
namespace {

struct Dimension {
  int64_t size = 1;
  int64_t stride = 0;
};

// A tensor as a batch of matrices. `batch` is innermost first, as broadcasting aligns it.
struct Matrices {
  Dimension rows, columns;
  std::vector<Dimension> batch;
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

// By slot.
std::vector<Matrices> SplitAll(const v1::Problem& problem) {
  const bool has_rows = problem.inputs(0).shape_size() > 1;
  const bool has_columns = problem.inputs(1).shape_size() > 1;
  const v1::Tensor& output = problem.outputs(0);
  std::vector all = {Split(problem.inputs(0), has_rows, true),
                     Split(problem.inputs(1), true, has_columns)};
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  for (const v1::Tensor* tensor : std::span(tensors).subspan(product::kFirstTermSlot))
    all.push_back(Split(*product::Broadcast(*tensor, output), has_rows, has_columns));
  return all;
}

// A dimension that every tensor walks with one stride.
struct Level {
  int64_t size;
  std::vector<int64_t> strides;  // By slot.

  // Takes in a dimension that continues this one.
  bool Absorb(const Level& outer) {
    if (size == 1) strides = outer.strides;
    const auto continues = [&](int64_t inner, int64_t next) {
      return size == 1 || (next % size == 0 && next / size == inner);
    };
    if (!std::ranges::equal(strides, outer.strides, continues)) return false;
    size *= outer.size;
    return true;
  }
};

// The batch in as few levels as can be, the largest first.
std::vector<Level> LevelsOf(const std::vector<Matrices>& all) {
  std::vector<Level> levels = {{1, std::vector<int64_t>(all.size())}};
  for (size_t i = 0; i < all.back().batch.size(); ++i) {
    Level next{all.back().batch[i].size, {}};
    for (const Matrices& matrices : all)
      next.strides.push_back(i < matrices.batch.size() ? matrices.batch[i].stride : 0);
    if (next.size == 0) return {next};
    if (next.size > 1 && !levels.back().Absorb(next)) levels.push_back(next);
  }
  std::ranges::stable_sort(levels, std::greater(), &Level::size);
  return levels;
}

// A batch that shares its B is often just more rows, and B is then read once.
void FoldIntoRows(Level& batch, std::vector<Matrices>& all) {
  Level rows{all.back().rows.size, {}};
  for (const Matrices& matrices : all) rows.strides.push_back(matrices.rows.stride);
  rows.strides[1] = 0;
  if (rows.size == 0 || batch.size <= 1 || batch.strides[1] != 0 || !rows.Absorb(batch)) return;
  for (size_t slot = 0; slot < all.size(); ++slot) {
    if (slot != 1) all[slot].rows = {rows.size, rows.strides[slot]};
  }
  batch = {1, std::vector<int64_t>(all.size())};
}

}  // namespace

product::Product ProductOf(const v1::Problem& problem) {
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  std::vector<Matrices> all = SplitAll(problem);
  std::vector<Level> levels = LevelsOf(all);
  FoldIntoRows(levels.front(), all);

  product::Product product;
  product.loops.resize(levels.size() - 1);
  std::vector<product::Term> operands;
  for (size_t slot = 0; slot < all.size(); ++slot) {
    product::Buffer buffer{static_cast<int>(slot), tensors[slot]->dtype(),
                           tensors[slot]->alignment()};
    for (size_t i = 1; i < levels.size(); ++i) {
      const int64_t stride = levels[i].strides[slot] * ElementBytes(buffer.dtype);
      product.loops[i - 1].set_count(levels[i].size);
      product.loops[i - 1].add_strides_bytes(stride);
      buffer.alignment = AlignmentOf(buffer.alignment | stride);
    }
    operands.push_back(
        {buffer, {levels.front().strides[slot], all[slot].rows.stride, all[slot].columns.stride}});
  }
  const auto output = operands.begin() + problem.inputs_size();
  product.shape = {.batch = levels.front().size,
                   .m = all[0].rows.size,
                   .n = all[1].columns.size,
                   .k = all[0].columns.size,
                   .a = operands[0].strides,
                   .b = operands[1].strides,
                   .c = output->strides};
  product.a = operands[0].buffer;
  product.b = operands[1].buffer;
  product.c = output->buffer;
  operands.erase(output);
  product.fusion = product::FusionOf(problem, RolesOf(problem),
                                     std::span(operands).subspan(product::kFirstTermSlot));
  product.tf32 = problem.numerics().tf32() && product.a.dtype == v1::DTYPE_F32;
  product.workspace_slot = static_cast<int>(all.size());
  return product;
}

std::string FormOf(const product::Product& product) {
  std::string form = fmt::format("{} {} {}", NameOf(product.a.dtype), NameOf(product.b.dtype),
                                 NameOf(product.c.dtype));
  for (const std::optional<product::Lines>& lines :
       {LinesOfA(product), LinesOfB(product), LinesOfC(product)}) {
    if (!lines) {
      form += " strided";
      continue;
    }
    form += lines->are_rows ? " rows" : " columns";
    if (lines->grain < 16) form += lines->alignment < 16 ? "-unaligned" : "-ragged";
    if (lines->batch_stride != 0) form += "-batched";
  }
  if (!product.fusion.program.is_plain()) form += " " + FormulaText(product);
  return form;
}

}  // namespace hone::kernels::matmul
