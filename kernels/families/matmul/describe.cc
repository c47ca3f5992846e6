#include "kernels/families/matmul/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/common/restriction.h"
#include "kernels/families/matmul/shorthand.h"
#include "kernels/families/matmul/signature.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/product/main_loops.h"
#include "tuning/expression/element.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::matmul {
namespace {

using product::Product;

constexpr auto kAttributes = std::to_array<std::string_view>(
    {"alpha", "beta", "activation", "epilogue", "out_dtype", "only", "roles"});
constexpr auto kShorthandAttributes =
    std::to_array<std::string_view>({"m", "n", "k", "batch", "dtype", "layout", "bias", "scales"});
constexpr auto kFactors = std::to_array<std::string_view>({"a", "b", "scale_a", "scale_b"});

// What a key has in place of alpha's or beta's value. As a request's value it means 1.
constexpr std::string_view kAnyValue = "any";

Status CheckAttributes(const v1::Problem& problem) {
  for (const auto& [name, value] : problem.attributes()) {
    if (std::ranges::count(kShorthandAttributes, name) > 0)
      return BadInput("sizes and types come from the tensors, so leave out {}={}", name, value);
    if (std::ranges::count(kAttributes, name) == 0) {
      return BadInput("{}: unknown attribute; the attributes are {}, {}", name,
                      fmt::join(kShorthandAttributes, ", "), fmt::join(kAttributes, ", "));
    }
  }
  std::vector names(product::kStrategyNames.begin(), product::kStrategyNames.end());
  names.emplace_back("cublaslt");
  return Restriction::Check(problem, names);
}

// Derives the first output, or checks the one that is given.
Status SettleOutput(v1::Problem& problem) {
  const Roles roles = RolesOf(problem);
  const v1::Tensor& a = problem.inputs(0);
  const v1::Tensor& b = problem.inputs(1);
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::DType> types,
                        OutputTypes(a.dtype(), b.dtype(), roles["scale_a"].has_value()));
  HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> shape, OutputShape(a, b));

  v1::DType dtype = types.front();
  if (const auto given = problem.attributes().find("out_dtype");
      given != problem.attributes().end()) {
    const StatusOr<v1::DType> wanted = ParseDType(given->second);
    if (!wanted.ok()) return Within("out_dtype", wanted.status());
    dtype = *wanted;
    if (std::ranges::count(types, dtype) == 0)
      return BadInput("out_dtype: a product of {} cannot be {}", NameOf(a.dtype()), NameOf(dtype));
    problem.mutable_attributes()->erase("out_dtype");
  } else if (const auto cast =
                 product::NotationOf(problem).value_or(product::Notation()).casts[0]) {
    dtype = *cast;
    if (std::ranges::count(types, dtype) == 0)
      return BadInput("epilogue: the first output of a product of {} cannot be {}",
                      NameOf(a.dtype()), NameOf(dtype));
  } else if (!problem.outputs().empty() &&
             std::ranges::count(types, problem.outputs(0).dtype()) > 0) {
    dtype = problem.outputs(0).dtype();
  }
  HONE_ASSIGN_OR_RETURN(const v1::Tensor output, Canonical(MakeTensor(dtype, shape)));
  if (problem.outputs().empty()) *problem.add_outputs() = output;
  const v1::Tensor& given = problem.outputs(0);
  if (given.dtype() == dtype && std::ranges::equal(given.shape(), shape)) return OkStatus();
  return BadInput("the output {} is mismatched: the product is {}", TensorText(given),
                  TensorText(output));
}

// Moves the values of alpha and beta out of the problem, so that all values share one verdict.
Status TakeScalars(Description& description) {
  auto& attributes = *description.problem.mutable_attributes();
  if (attributes.contains("beta")) attributes.insert({"alpha", "1"});
  for (const char* name : {"alpha", "beta"}) {
    if (!attributes.contains(name)) continue;
    std::string text = std::exchange(attributes[name], kAnyValue);
    if (text == kAnyValue) text = "1";
    if (description.problem.outputs(0).dtype() == v1::DTYPE_I32)
      HONE_RETURN_IF_ERROR(Within(name, ScalarBytes(text, v1::DTYPE_I32).status()));
    const StatusOr<std::string> bytes = ScalarBytes(text, v1::DTYPE_F64);
    if (!bytes.ok()) return Within(name, bytes.status());
    description.scalars[name] = *bytes;
  }
  return OkStatus();
}

// Whether A alone varies along the output's first dimension.
bool Splits(const v1::Problem& problem) {
  return problem.inputs(0).shape_size() >= 2 && problem.inputs(1).shape_size() <= 2 &&
         product::AreTermsAlikeInAllRows(problem);
}

Cost CostOf(const v1::Problem& problem, const Product& product) {
  const auto bytes = [&](const v1::Tensor& tensor) {
    return static_cast<double>(
        std::min(SpanBytes(tensor), ElementCount(tensor) * ElementBytes(tensor.dtype())));
  };
  Cost cost{.dtype = product.tf32 ? v1::DTYPE_UNSPECIFIED : product.a.dtype,
            .operations = 2 * static_cast<double>(ElementCount(problem.outputs(0))) *
                          static_cast<double>(product.shape.k)};
  for (const v1::Tensor& output : problem.outputs()) cost.bytes_written += bytes(output);
  for (const v1::Tensor& input : problem.inputs()) cost.bytes_read += bytes(input);
  return cost;
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_RETURN_IF_ERROR(product::SettleEpilogue(problem, kFactors));
  if (request.inputs().empty() && request.outputs().empty()) {
    HONE_ASSIGN_OR_RETURN(problem, ExpandShorthand(problem));
  }
  HONE_RETURN_IF_ERROR(SettleRoles(problem));
  HONE_RETURN_IF_ERROR(CheckAttributes(problem));
  HONE_RETURN_IF_ERROR(SettleOutput(problem));
  HONE_RETURN_IF_ERROR(product::SettleFurtherOutputs(problem, RolesOf(problem)));
  HONE_RETURN_IF_ERROR(CheckTerms(problem));
  HONE_RETURN_IF_ERROR(TakeScalars(description));
  if (!*product::ActivationOf(problem)) problem.mutable_attributes()->erase("activation");
  if (problem.numerics().tf32() && problem.inputs(0).dtype() != v1::DTYPE_F32)
    problem.mutable_numerics()->set_tf32(false);

  const Product product = ProductOf(problem);
  description.label = LabelOf(problem, product);
  description.empty = ElementCount(problem.outputs(0)) == 0 || product.shape.k == 0;
  description.form = FormOf(product) + PairsText(problem.attributes());
  description.sizes = {product.shape.batch, product.shape.m, product.shape.n, product.shape.k};
  description.cost = CostOf(problem, product);
  description.joining.splits = Splits(problem);
  return description;
}

}  // namespace hone::kernels::matmul
