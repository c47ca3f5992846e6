#include <algorithm>

#include "kernels/families/matmul/strategies.h"
#include "tuning/trial.h"

namespace hone::matmul {
namespace {

constexpr int kSuggestions = 8;
constexpr int64_t kWorkspaceBytes = 32 << 20;  // NVIDIA's advice for Hopper, and PyTorch's choice.

// A column-major library sees a row-major matrix as its transpose.
v1::CublasLtStep::Matrix MatrixOf(const Lines& lines) {
  v1::CublasLtStep::Matrix matrix;
  matrix.set_slot(lines.slot);
  matrix.set_rows(lines.length);
  matrix.set_columns(lines.count);
  matrix.set_leading_dimension(lines.count == 1 ? lines.length : lines.pitch);
  matrix.set_batch_stride(lines.batch_stride);
  matrix.set_transposed(!lines.are_rows);
  matrix.set_alignment(lines.alignment);
  return matrix;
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

StatusOr<v1::Plan> PlanCublasLt(const Product& product, const v1::Environment& gpu,
                                const v1::Strategy& strategy) {
  const auto version = gpu.versions().find("cublaslt");
  if (version == gpu.versions().end()) return Ineligible("cuBLASLt is not installed");
  const Shape& s = product.shape;
  if (s.k == 0 || std::max({s.m, s.n, s.k, s.batch}) > INT32_MAX) {
    return Ineligible("cuBLASLt takes sizes from 1 to 2^31 - 1");
  }
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  const std::optional<Lines> c = LinesOfC(product);
  if (!a || !b || !c || !c->are_rows)
    return Ineligible("cuBLASLt needs contiguous rows or columns");

  v1::Plan plan;
  plan.set_workspace_bytes(kWorkspaceBytes);
  v1::CublasLtStep& step = *plan.add_steps()->mutable_cublaslt();
  step.set_dtype(product.dtype);
  *step.mutable_a() = MatrixOf(*b);  // It computes C' = B' A'.
  *step.mutable_b() = MatrixOf(*a);
  *step.mutable_d() = MatrixOf(*c);
  step.set_batch(static_cast<int32_t>(s.batch));
  step.set_suggestion(static_cast<int32_t>(ParameterOf(strategy, "suggestion")));
  if (step.suggestion() != 0) step.set_version(version->second);
  return plan;
}

}  // namespace hone::matmul
