#include "kernels/product/product.h"

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

Spread SpreadOf(const Term& term, int64_t columns) {
  const auto& [buffer, strides, jump] = term;
  const int size = ElementBytes(buffer.dtype);
  const int grain =
      AlignmentOf(buffer.alignment | (columns | strides.row | strides.batch | jump) * size);
  return {.down = strides.row != 0,
          .across = strides.column != 0,
          .jumps = jump != 0,
          .in_pairs = strides.column == 1 && size <= 4 && grain >= 2 * size};
}

std::optional<Lines> LinesOf(Buffer buffer, int64_t rows, int64_t columns, const Strides& strides,
                             bool prefer_rows) {
  const int size = ElementBytes(buffer.dtype);
  for (const bool are_rows : {prefer_rows, !prefer_rows}) {
    struct {
      int64_t size, stride;
    } along{columns, strides.column}, across{rows, strides.row};
    if (!are_rows) std::swap(along, across);
    // A single line has no pitch of its own, so it gets one that costs no alignment.
    const int64_t pitch = across.size == 1 ? RoundUp(along.size, kMaxAlignment) : across.stride;
    if ((along.size != 1 && along.stride != 1) || pitch < along.size) continue;
    const int alignment = AlignmentOf(buffer.alignment | (pitch | strides.batch) * size);
    return Lines{.buffer = buffer,
                 .are_rows = are_rows,
                 .count = across.size,
                 .length = along.size,
                 .pitch = pitch,
                 .batch_stride = strides.batch,
                 .alignment = alignment,
                 .grain = AlignmentOf(16 | alignment | along.size * size)};
  }
  return std::nullopt;
}

}  // namespace

Product Transposed(Product product) {
  const Shape s = product.shape;
  product.shape = {s.batch, s.n, s.m, s.k, s.b.Transposed(), s.a.Transposed(), s.c.Transposed()};
  std::swap(product.a, product.b);
  Fusion& fusion = product.fusion;
  if (fusion.affine) std::swap(fusion.affine->scale_a, fusion.affine->scale_b);
  for (std::vector<Term>* terms : {&fusion.terms, &fusion.further}) {
    for (Term& term : *terms) term.strides = term.strides.Transposed();
  }
  return product;
}

Product WithRowMajorOutput(const Product& product) {
  const Strides& c = product.shape.c;
  return c.column == 1 || c.row != 1 ? product : Transposed(product);
}

Formula FormulaOf(const Product& product) {
  const auto& [program, affine, terms, scales, further, run] = product.fusion;
  Formula formula{};
  formula.size = static_cast<int>(program.steps.size());
  formula.term_count = static_cast<int>(terms.size());
  std::ranges::copy(program.steps, formula.steps);
  for (size_t i = 0; i < terms.size(); ++i)
    formula.terms[i] = {terms[i].buffer.dtype, SpreadOf(terms[i], product.shape.n)};
  formula.output_count = static_cast<int>(program.results.size());
  formula.outputs[0] = {product.c.dtype, program.results[0], {}};
  for (size_t i = 0; i < further.size(); ++i)
    formula.outputs[i + 1] = {further[i].buffer.dtype, program.results[i + 1],
                              SpreadOf(further[i], product.shape.n)};
  return formula;
}

std::optional<Lines> LinesOfA(const Product& product) {
  return LinesOf(product.a, product.shape.m, product.shape.k, product.shape.a, true);
}

std::optional<Lines> LinesOfB(const Product& product) {
  return LinesOf(product.b, product.shape.k, product.shape.n, product.shape.b, false);
}

std::optional<Lines> LinesOfC(const Product& product) {
  return LinesOfTerm(product, {product.c, product.shape.c});
}

std::optional<Lines> LinesOfTerm(const Product& product, const Term& term) {
  return LinesOf(term.buffer, product.shape.m, product.shape.n, term.strides, true);
}

}  // namespace hone::kernels::product
