#include "kernels/families/matmul/describe.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/families/matmul/product.h"
#include "tuning/names.h"
#include "tuning/tensor.h"
#include "tuning/text.h"

namespace hone::matmul {
namespace {

constexpr std::array<std::string_view, 4> kLayouts = {"nn", "nt", "tn", "tt"};

struct Shorthand {
  int64_t m = -1;
  int64_t n = -1;
  int64_t k = -1;
  int64_t batch = 1;
  v1::DType dtype = v1::DTYPE_F32;
  std::string layout = "nn";
};

Status SetField(Shorthand& shorthand, const std::string& name, const std::string& value) {
  const std::map<std::string, int64_t*> sizes = {
      {"m", &shorthand.m}, {"n", &shorthand.n}, {"k", &shorthand.k}, {"batch", &shorthand.batch}};
  if (const auto size = sizes.find(name); size != sizes.end()) {
    HONE_ASSIGN_OR_RETURN(*size->second, ParseCount(value));
  } else if (name == "dtype") {
    HONE_ASSIGN_OR_RETURN(shorthand.dtype, ParseName<v1::DType>(value));
  } else if (name == "layout") {
    if (std::ranges::count(kLayouts, value) == 0)
      return BadInput("'{}' is not one of nn, nt, tn, tt", value);
    shorthand.layout = value;
  } else {
    return BadInput("unknown attribute; the attributes are m, n, k, batch, dtype and layout");
  }
  return OkStatus();
}

StatusOr<Shorthand> ParseShorthand(const v1::Problem& request) {
  Shorthand shorthand;
  for (const auto& [name, value] : request.attributes()) {
    HONE_RETURN_IF_ERROR(Within(name, SetField(shorthand, name, value)));
  }
  for (const auto& [name, size] :
       {std::pair("m", shorthand.m), {"n", shorthand.n}, {"k", shorthand.k}}) {
    if (size < 0) return BadInput("{} is missing, as in 'matmul m=16 n=4096 k=4096'", name);
  }
  return shorthand;
}

StatusOr<v1::Tensor> Operand(const Shorthand& shorthand, int64_t rows, int64_t columns,
                             char layout) {
  std::vector<int64_t> shape = {rows, columns};
  if (layout == 't') std::swap(shape[0], shape[1]);
  if (shorthand.batch != 1) shape.insert(shape.begin(), shorthand.batch);
  HONE_ASSIGN_OR_RETURN(v1::Tensor tensor, Canonical(MakeTensor(shorthand.dtype, shape)));
  if (layout == 't') {
    const int last = tensor.shape_size() - 1;
    tensor.mutable_shape()->SwapElements(last - 1, last);
    tensor.mutable_strides()->SwapElements(last - 1, last);
  }
  return Canonical(tensor);
}

StatusOr<v1::Problem> Expand(const Shorthand& shorthand) {
  v1::Problem problem;
  problem.set_operation("matmul");
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        Operand(shorthand, shorthand.m, shorthand.k, shorthand.layout[0]));
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        Operand(shorthand, shorthand.k, shorthand.n, shorthand.layout[1]));
  HONE_ASSIGN_OR_RETURN(*problem.add_outputs(), OutputOf(problem.inputs(0), problem.inputs(1)));
  return problem;
}

StatusOr<v1::Problem> Complete(v1::Problem problem) {
  if (!problem.attributes().empty()) {
    return BadInput("sizes and types come from the tensors, so leave out{}",
                    PairsText(problem.attributes()));
  }
  if (problem.inputs_size() != 2 || problem.outputs_size() > 1) {
    return BadInput("it takes 2 inputs and 1 output, not {} and {}", problem.inputs_size(),
                    std::max(problem.outputs_size(), 1));
  }
  HONE_ASSIGN_OR_RETURN(const v1::Tensor output, OutputOf(problem.inputs(0), problem.inputs(1)));
  if (problem.outputs().empty()) *problem.add_outputs() = output;
  const v1::Tensor& given = problem.outputs(0);
  if (given.dtype() != output.dtype() || !std::ranges::equal(given.shape(), output.shape())) {
    return BadInput("the output {} is mismatched: the product is {}", TensorText(given),
                    TensorText(output));
  }
  return problem;
}

// The shorthand where it says all, and otherwise the tensors.
std::string LabelOf(v1::Problem problem, const Product& product) {
  problem.clear_numerics();
  std::string text = ProblemText(problem);
  const Shape& s = product.shape;
  for (const std::string_view layout : kLayouts) {
    const StatusOr<v1::Problem> plain =
        Expand({s.m, s.n, s.k, s.batch, product.dtype, std::string(layout)});
    if (!plain.ok() || ProblemText(*plain) != text) continue;
    return fmt::format("matmul m={} n={} k={}{} dtype={} layout={}", s.m, s.n, s.k,
                       s.batch == 1 ? "" : fmt::format(" batch={}", s.batch), NameOf(product.dtype),
                       layout);
  }
  return text;
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description;
  if (request.inputs().empty() && request.outputs().empty()) {
    HONE_ASSIGN_OR_RETURN(const Shorthand shorthand, ParseShorthand(request));
    HONE_ASSIGN_OR_RETURN(description.problem, Expand(shorthand));
    *description.problem.mutable_numerics() = request.numerics();
  } else {
    HONE_ASSIGN_OR_RETURN(description.problem, Complete(request));
  }
  HONE_ASSIGN_OR_RETURN(const Product product, ProductOf(description.problem));
  description.label = LabelOf(description.problem, product);
  description.empty = ElementCount(description.problem.outputs(0)) == 0 || product.shape.k == 0;
  return description;
}

}  // namespace hone::matmul
