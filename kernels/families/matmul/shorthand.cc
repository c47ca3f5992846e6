#include "kernels/families/matmul/shorthand.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/families/matmul/signature.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::matmul {
namespace {

using product::Product;
using product::Shape;

struct Shorthand {
  int64_t m = -1;
  int64_t n = -1;
  int64_t k = -1;
  int64_t batch = 1;
  v1::DType dtype = v1::DTYPE_F32;
  std::string layout = "nn";
  std::string scales = {};  // "tensor" or "row", if there are any.
  bool addend = false;
  bool bias = false;
  v1::DType output = v1::DTYPE_UNSPECIFIED;
};

StatusOr<std::string> OneOf(const std::string& value, std::vector<std::string_view> words) {
  if (std::ranges::count(words, value) > 0) return value;
  return BadInput("'{}' is not one of {}", value, fmt::join(words, ", "));
}

// Returns whether the attribute is used up.
StatusOr<bool> SetField(Shorthand& shorthand, const std::string& name, const std::string& value) {
  const std::map<std::string, int64_t*> sizes = {
      {"m", &shorthand.m}, {"n", &shorthand.n}, {"k", &shorthand.k}, {"batch", &shorthand.batch}};
  if (const auto size = sizes.find(name); size != sizes.end()) {
    HONE_ASSIGN_OR_RETURN(*size->second, ParseCount(value));
  } else if (name == "dtype") {
    HONE_ASSIGN_OR_RETURN(shorthand.dtype, ParseDType(value));
  } else if (name == "layout") {
    HONE_ASSIGN_OR_RETURN(shorthand.layout, OneOf(value, {"nn", "nt", "tn", "tt"}));
  } else if (name == "scales") {
    HONE_ASSIGN_OR_RETURN(shorthand.scales, OneOf(value, {"tensor", "row"}));
  } else if (name == "bias") {
    HONE_RETURN_IF_ERROR(OneOf(value, {"true", "false"}).status());
    shorthand.bias = value == "true";
  } else {
    if (name == "out_dtype") {
      HONE_ASSIGN_OR_RETURN(shorthand.output, ParseDType(value));
    }
    shorthand.addend = shorthand.addend || name == "beta";
    return false;
  }
  return true;
}

// The inputs and then the output.
StatusOr<std::vector<v1::Tensor>> TensorsFor(const Shorthand& s) {
  const auto matrices = [&](v1::DType dtype, int64_t rows, int64_t columns,
                            char layout) -> StatusOr<v1::Tensor> {
    std::vector<int64_t> shape = {rows, columns};
    if (layout == 't') std::swap(shape[0], shape[1]);
    if (s.batch != 1) shape.insert(shape.begin(), s.batch);
    HONE_ASSIGN_OR_RETURN(v1::Tensor tensor, Canonical(MakeTensor(dtype, shape)));
    if (layout == 't') {
      const int last = tensor.shape_size() - 1;
      tensor.mutable_shape()->SwapElements(last - 1, last);
      tensor.mutable_strides()->SwapElements(last - 1, last);
    }
    return Canonical(tensor);
  };
  std::vector all = {matrices(s.dtype, s.m, s.k, s.layout[0]),
                     matrices(s.dtype, s.k, s.n, s.layout[1])};
  if (s.scales == "tensor") all.insert(all.end(), 2, Canonical(MakeTensor(v1::DTYPE_F32, {})));
  if (s.scales == "row")
    all.insert(all.end(),
               {matrices(v1::DTYPE_F32, s.m, 1, 'n'), matrices(v1::DTYPE_F32, 1, s.n, 'n')});
  if (s.addend) all.push_back(matrices(s.output, s.m, s.n, 'n'));
  if (s.bias) all.push_back(Canonical(MakeTensor(s.output, {s.n})));
  all.push_back(matrices(s.output, s.m, s.n, 'n'));

  std::vector<v1::Tensor> tensors;
  for (StatusOr<v1::Tensor>& tensor : all) {
    HONE_ASSIGN_OR_RETURN(tensors.emplace_back(), std::move(tensor));
  }
  return tensors;
}

bool AreSame(const v1::Tensor& a, const v1::Tensor* b) {
  return a.dtype() == b->dtype() && a.alignment() == b->alignment() &&
         std::ranges::equal(a.shape(), b->shape()) && std::ranges::equal(a.strides(), b->strides());
}

// The only shorthand that can stand for a problem.
Shorthand Likeliest(const v1::Problem& problem, const Product& product,
                    const product::Affine& affine) {
  const Shape& s = product.shape;
  const auto letter = [&](const Strides& strides, int64_t rows, int64_t columns) {
    return rows > 1 && columns > 1 && s.batch > 0 && strides.column != 1 ? 't' : 'n';
  };
  Shorthand shorthand{.m = s.m,
                      .n = s.n,
                      .k = s.k,
                      .batch = s.batch,
                      .dtype = product.a.dtype,
                      .layout = {letter(s.a, s.m, s.k), letter(s.b, s.k, s.n)},
                      .addend = affine.addend.has_value(),
                      .bias = affine.bias.has_value(),
                      .output = product.c.dtype};
  if (affine.scale_a)
    shorthand.scales = problem.inputs(product::kFirstTermSlot + *affine.scale_a).shape().empty()
                           ? "tensor"
                           : "row";
  return shorthand;
}

}  // namespace

StatusOr<v1::Problem> ExpandShorthand(v1::Problem request) {
  Shorthand shorthand;
  for (const auto& [name, value] :
       std::map(request.attributes().begin(), request.attributes().end())) {
    const StatusOr<bool> used = SetField(shorthand, name, value);
    if (!used.ok()) return Within(name, used.status());
    if (*used) request.mutable_attributes()->erase(name);
  }
  for (const auto& [name, size] :
       {std::pair("m", shorthand.m), {"n", shorthand.n}, {"k", shorthand.k}}) {
    if (size < 0) return BadInput("{} is missing, as in 'matmul m=16 n=4096 k=4096'", name);
  }
  if (IsFp8(shorthand.dtype) && shorthand.scales.empty()) shorthand.scales = "tensor";
  if (ElementBytes(shorthand.dtype) > 1 && !shorthand.scales.empty())
    return BadInput("scales: they are for fp8 and i8");
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::DType> outputs,
                        OutputTypes(shorthand.dtype, shorthand.dtype, !shorthand.scales.empty()));
  if (std::ranges::count(outputs, shorthand.output) == 0) shorthand.output = outputs.front();
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> tensors, TensorsFor(shorthand));
  request.mutable_inputs()->Assign(tensors.begin(), tensors.end() - 1);
  HONE_ASSIGN_OR_RETURN(const v1::Tensor row,
                        Canonical(MakeTensor(shorthand.output, {shorthand.n})));
  product::AddEpiloguesInputs(request, tensors.back(), row);
  return request;
}

std::string LabelOf(const v1::Problem& problem, const Product& product) {
  if (!product.fusion.affine || problem.attributes().contains("epilogue"))
    return ProblemText(problem);
  const Shorthand s = Likeliest(problem, product, *product.fusion.affine);
  const StatusOr<std::vector<v1::Tensor>> tensors = TensorsFor(s);
  if (!tensors.ok() || !std::ranges::equal(*tensors, TensorsOf(problem), AreSame))
    return ProblemText(problem);
  std::string label =
      fmt::format("matmul m={} n={} k={}{} dtype={} layout={}", s.m, s.n, s.k,
                  s.batch == 1 ? "" : fmt::format(" batch={}", s.batch), NameOf(s.dtype), s.layout);
  if (s.output != s.dtype) label += " out_dtype=" + NameOf(s.output);
  if (!s.scales.empty()) label += " scales=" + s.scales;
  if (s.bias) label += " bias=true";
  return label + PairsText(problem.attributes()) + NumericsText(problem.numerics());
}

}  // namespace hone::kernels::matmul
