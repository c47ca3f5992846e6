#include "kernels/families/matmul/cublaslt.h"

#include <algorithm>

#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {
namespace {

using product::Lines;
using product::Product;
using product::Shape;
using product::Term;

constexpr int kSuggestions = 8;
constexpr int64_t kWorkspaceBytes = 32 << 20;  // NVIDIA's advice for Hopper, and PyTorch's choice.

// What the library can fuse.
struct Terms {
  bool has_alpha;
  std::optional<Term> scale_a, scale_b, addend, bias;
  std::optional<Op> activation;
};

std::optional<Terms> TermsOf(const product::Fusion& fusion) {
  if (!fusion.affine) return std::nullopt;
  const auto term = [&](std::optional<int> number) {
    return number ? std::optional(fusion.terms[*number]) : std::nullopt;
  };
  const product::Affine& a = *fusion.affine;
  return Terms{a.has_alpha,    term(a.scale_a), term(a.scale_b),
               term(a.addend), term(a.bias),    a.activation};
}

// A column-major library sees a row-major matrix as its transpose.
v1::CublasLtStep::Matrix MatrixOf(const Lines& lines) {
  v1::CublasLtStep::Matrix matrix;
  matrix.set_slot(lines.buffer.slot);
  matrix.set_dtype(lines.buffer.dtype);
  matrix.set_rows(lines.length);
  matrix.set_columns(lines.count);
  matrix.set_leading_dimension(lines.count == 1 ? lines.length : lines.pitch);
  matrix.set_batch_stride(lines.batch_stride);
  matrix.set_transposed(!lines.are_rows);
  matrix.set_alignment(lines.alignment);
  return matrix;
}

// The first suggestion is served untried, so all that the library might refuse is refused here.
Status CheckNarrowTypes(const Product& product, const Terms& terms, const v1::Environment& gpu,
                        const Lines& a, const Lines& b, const Lines& c) {
  if (!a.are_rows || b.are_rows || std::min({a.grain, b.grain, c.grain}) < 16 || c.length % 16 != 0)
    return Ineligible("for 8 bits, cuBLASLt needs the layout nt, and n and k in multiples of 16");
  const auto is_one_value = [](const std::optional<Term>& scale) {
    return scale && (scale->strides.batch | scale->strides.row | scale->strides.column) == 0 &&
           scale->buffer.alignment >= 16;
  };
  const bool takes = IsFp8(product.a.dtype)
                         ? gpu.compute_capability() >= 89 && is_one_value(terms.scale_a) &&
                               is_one_value(terms.scale_b) &&
                               std::min(product.a.dtype, product.b.dtype) == v1::DTYPE_F8E4M3
                         : !terms.scale_a;
  return takes ? OkStatus() : Ineligible("cuBLASLt lacks these types or scales");
}

Status SetTerms(const Product& product, const Terms& terms, v1::CublasLtStep& step) {
  if (terms.has_alpha) step.set_alpha_slot(product.alpha_slot());
  if (terms.scale_b) step.set_scale_a_slot(terms.scale_b->buffer.slot);
  if (terms.scale_a) step.set_scale_b_slot(terms.scale_a->buffer.slot);
  if (terms.addend) {
    const std::optional<Lines> c = LinesOfTerm(product, *terms.addend);
    if (!c || !c->are_rows || c->alignment < std::min(step.d().alignment(), 16))
      return Ineligible("cuBLASLt needs an addend that lies as the output does");
    *step.mutable_c() = MatrixOf(*c);
    step.set_beta_slot(product.beta_slot());
  }
  if (!terms.bias && !terms.activation) return OkStatus();

  const bool is_short = ElementBytes(product.c.dtype) == 2;
  step.set_relu(terms.activation == Op::kRelu);
  step.set_gelu(terms.activation == Op::kGeluTanh && is_short);
  if ((!is_short && product.a.dtype != v1::DTYPE_F32) ||
      (terms.activation && !step.relu() && !step.gelu()))
    return Ineligible("cuBLASLt does not fuse this");
  if (!terms.bias) return OkStatus();
  const auto& [buffer, strides, jump] = *terms.bias;
  if (strides.batch != 0 || strides.row != 0 || strides.column != 1 || buffer.alignment < 16)
    return Ineligible("cuBLASLt needs a bias that is one aligned row");
  step.set_bias_slot(buffer.slot);
  return OkStatus();
}

}  // namespace

std::vector<v1::Strategy> CublasLtStrategies() {
  std::vector<v1::Strategy> space;
  space.reserve(kSuggestions);
  for (int suggestion = 0; suggestion < kSuggestions; ++suggestion) {
    space.push_back(MakeStrategy(v1::STRATEGY_KIND_GPU, "cublaslt", {{"suggestion", suggestion}}));
  }
  return space;
}

Status AddCublasLt(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  const auto version = gpu.versions().find("cublaslt");
  if (version == gpu.versions().end()) return Ineligible("cuBLASLt is not installed");
  const std::optional<Terms> terms = TermsOf(product.fusion);
  if (!terms) return Ineligible("cuBLASLt does not fuse this");
  const Shape& s = product.shape;
  if (s.k == 0 || std::max({s.m, s.n, s.k, s.batch}) > INT32_MAX) {
    return Ineligible("cuBLASLt takes sizes from 1 to 2^31 - 1");
  }
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  const std::optional<Lines> c = LinesOfC(product);
  if (!a || !b || !c || !c->are_rows)
    return Ineligible("cuBLASLt needs contiguous rows or columns");
  if (ElementBytes(product.a.dtype) == 1)
    HONE_RETURN_IF_ERROR(CheckNarrowTypes(product, *terms, gpu, *a, *b, *c));

  plan.set_workspace_bytes(kWorkspaceBytes);
  v1::CublasLtStep& step = *plan.add_steps()->mutable_cublaslt();
  step.set_tf32(product.tf32);
  *step.mutable_a() = MatrixOf(*b);  // It computes C' = B' A'.
  *step.mutable_b() = MatrixOf(*a);
  *step.mutable_d() = MatrixOf(*c);
  step.set_batch(static_cast<int32_t>(s.batch));
  step.set_suggestion(static_cast<int32_t>(ParameterOf(strategy, "suggestion")));
  if (step.suggestion() != 0) step.set_version(version->second);
  return SetTerms(product, *terms, step);
}

}  // namespace hone::kernels::matmul
