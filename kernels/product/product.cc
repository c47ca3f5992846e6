#include "kernels/product/product.h"

#include <array>

#include "base/numbers.h"
#include "kernels/common/attributes.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

// By Activation.
constexpr auto kActivations =
    std::to_array<std::string_view>({"none", "relu", "gelu", "gelu_tanh", "silu"});

Spread SpreadOf(const std::optional<Term>& term) {
  if (!term) return Spread::kAbsent;
  if (term->strides.row == 0) return term->strides.column == 0 ? Spread::kUniform : Spread::kAcross;
  return term->strides.column == 0 ? Spread::kDown : Spread::kBoth;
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

StatusOr<Activation> ActivationOf(const v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int index, WordOf(problem, "activation", kActivations));
  return static_cast<Activation>(index);
}

Product Transposed(Product product) {
  const Shape s = product.shape;
  product.shape = {s.batch, s.n, s.m, s.k, s.b.Transposed(), s.a.Transposed(), s.c.Transposed()};
  std::swap(product.a, product.b);
  std::swap(product.scale_a, product.scale_b);
  for (auto* term : {&product.scale_a, &product.scale_b, &product.addend, &product.bias}) {
    if (*term) (*term)->strides = (*term)->strides.Transposed();
  }
  return product;
}

Product WithRowMajorOutput(const Product& product) {
  const Strides& c = product.shape.c;
  return c.column == 1 || c.row != 1 ? product : Transposed(product);
}

Fusion FusionOf(const Product& product) {
  return {.alpha = product.has_alpha,
          .scale_a = SpreadOf(product.scale_a),
          .scale_b = SpreadOf(product.scale_b),
          .addend = SpreadOf(product.addend),
          .bias = SpreadOf(product.bias),
          .activation = product.activation};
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
