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
    HONE_ASSIGN_OR_RETURN(shorthand.dtype, ParseDType(value));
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
  HONE_ASSIGN_OR_RETURN(v1::Tensor output, OutputOf(problem.inputs(0), problem.inputs(1)));
  if (problem.outputs().empty()) {
    *problem.add_outputs() = std::move(output);
    return problem;
  }
  const v1::Tensor& given = problem.outputs(0);
  if (given.dtype() != output.dtype() || !std::ranges::equal(given.shape(), output.shape())) {
    return BadInput("the output {} is mismatched: the product is {}", TensorText(given),
                    TensorText(output));
  }
  return problem;
}

// 'n' or 't' if the operand is what the shorthand's layout of that name gives, else zero.
char LetterOf(const v1::Tensor& tensor, int64_t batch) {
  const int rank = batch == 1 ? 2 : 3;
  if (tensor.shape_size() != rank || tensor.alignment() != kMaxAlignment) return 0;
  const int64_t rows = tensor.shape(rank - 2);
  const int64_t columns = tensor.shape(rank - 1);
  const auto steps = [&](int axis, int64_t stride) {
    return tensor.shape(axis) == 1 || rows * columns * batch == 0 || tensor.strides(axis) == stride;
  };
  if (rank == 3 && (tensor.shape(0) != batch || !steps(0, rows * columns))) return 0;
  if (steps(rank - 2, columns) && steps(rank - 1, 1)) return 'n';
  return steps(rank - 2, 1) && steps(rank - 1, rows) ? 't' : 0;
}

// The shorthand where it says all, and otherwise the tensors.
std::string LabelOf(const v1::Problem& problem, const Product& product) {
  const Shape& s = product.shape;
  const char a = LetterOf(problem.inputs(0), s.batch);
  const char b = LetterOf(problem.inputs(1), s.batch);
  if (a == 0 || b == 0 || LetterOf(problem.outputs(0), s.batch) != 'n') return ProblemText(problem);
  return fmt::format("matmul m={} n={} k={}{} dtype={} layout={}{}{}", s.m, s.n, s.k,
                     s.batch == 1 ? "" : fmt::format(" batch={}", s.batch), NameOf(product.dtype),
                     a, b, problem.numerics().deterministic() ? " deterministic=true" : "");
}

// What decides which strategies can serve a product, and how well, apart from its sizes: which way
// each matrix lies, whether it is shared by the batch, and whether its lines suit 16-byte
// transfers.
std::string FormOf(const Product& product) {
  std::string form = NameOf(product.dtype);
  for (const std::optional<Lines>& lines :
       {LinesOfA(product), LinesOfB(product), LinesOfC(product)}) {
    if (!lines) {
      form += " strided";
      continue;
    }
    const bool whole =
        lines->alignment >= 16 && lines->length * ElementBytes(product.dtype) % 16 == 0;
    form += lines->are_rows ? " rows" : " columns";
    if (!whole) form += "-ragged";
    if (lines->batch_stride != 0) form += "-batched";
  }
  return form;
}

Cost CostOf(const v1::Problem& problem, const Product& product) {
  const auto bytes = [&](const v1::Tensor& tensor) {
    return static_cast<double>(
        std::min(SpanBytes(tensor), ElementCount(tensor) * ElementBytes(product.dtype)));
  };
  return {.dtype = product.dtype,
          .operations = 2 * static_cast<double>(ElementCount(problem.outputs(0))) *
                        static_cast<double>(product.shape.k),
          .bytes_read = bytes(problem.inputs(0)) + bytes(problem.inputs(1)),
          .bytes_written = bytes(problem.outputs(0))};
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
  description.form = FormOf(product);
  description.sizes = {product.shape.batch, product.shape.m, product.shape.n, product.shape.k};
  description.cost = CostOf(description.problem, product);
  return description;
}

}  // namespace hone::matmul
