// Hone's problems for PyTorch's norms and softmax. Each function takes the arguments of the
// operator that it is named for.
#pragma once

#include <ATen/OpMathType.h>

#include <limits>

#include "client/torch/aten_call.h"

namespace hone::torch {

// Gives y, and then `statistics` more results for the gradient, each with one value a row.
inline void Norm(AtenCall& call, std::string_view operation, const Tensor& x, IntArrayRef shape,
                 const MaybeTensor& weight, const MaybeTensor& bias, double eps,
                 size_t statistics) {
  const size_t leading = x.sizes().size() - shape.size();
  if (!call.Expect(!shape.empty() && shape.size() <= x.sizes().size() &&
                   x.sizes().slice(leading) == shape))
    return;
  if (IsGiven(bias) && !IsGiven(weight)) call.Refuse("a bias needs a weight");
  const bool as_matrix = x.is_contiguous();
  if (!as_matrix && shape.size() > 1) call.Refuse("the dimensions that it normalises have gaps");
  call.Begin(operation);
  call.Attribute("eps", eps);
  call.Attribute("statistics", "true");

  const Layout y = Layout::Dense(x.sizes());
  const Layout rows = as_matrix ? y.Matrix(shape.size()) : y;
  call.Input(x, as_matrix ? rows : Layout::Of(x));
  for (const MaybeTensor* term : {&weight, &bias}) {
    if (!*term || !(*term)->defined()) continue;
    const Tensor& tensor = **term;
    if (tensor.scalar_type() != call.dtype())
      call.Refuse("its weight has another type than its input");
    if (!tensor.is_contiguous()) call.Refuse("its weight is not contiguous");
    call.Expect(tensor.sizes() == shape);
    call.Input(tensor, Layout::Dense(tensor.numel()));
  }
  call.Output(0, y, call.dtype(), rows);

  at::DimVector sizes(x.sizes());
  std::fill(sizes.begin() + leading, sizes.end(), 1);
  const Layout one_each = Layout::Dense(IntArrayRef(rows.sizes).slice(0, rows.sizes.size() - 1));
  for (size_t result = 1; result <= statistics; ++result)
    call.Output(result, Layout::Dense(sizes), at::toOpMathType(call.dtype()), one_each);
}

inline void LayerNorm(AtenCall& call, const Tensor& x, IntArrayRef shape, const MaybeTensor& weight,
                      const MaybeTensor& bias, double eps) {
  Norm(call, "layernorm", x, shape, weight, bias, eps, 2);
  if (call.gpu >= 0) return;
  call.Then([&] {  // On the host, PyTorch's have the input's type.
    for (const size_t result : {1, 2})
      call.results.at(result) = call.results.at(result).to(call.dtype());
  });
}

inline void RmsNorm(AtenCall& call, const Tensor& x, IntArrayRef shape, const MaybeTensor& weight,
                    std::optional<double> eps) {
  const double usual = call.dtype() == at::kDouble ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  Norm(call, "rmsnorm", x, shape, weight, std::nullopt, eps.value_or(usual), 1);
}

// `wanted` says which of dx, the weight's gradient and the bias's are results. Without a `mean`, it
// is rmsnorm's.
inline void NormBackward(AtenCall& call, const Tensor& dy, const Tensor& x, IntArrayRef shape,
                         const Tensor* mean, const Tensor& rstd, const MaybeTensor& weight,
                         std::span<const bool> wanted) {
  if (!call.Expect(!shape.empty() && shape.size() <= x.sizes().size() &&
                   x.sizes().slice(x.sizes().size() - shape.size()) == shape &&
                   dy.sizes() == x.sizes()))
    return;
  if (!wanted[0]) call.Refuse("its input needs no gradient");
  if (!IsGiven(weight) && std::ranges::count(wanted, true) > 1)
    call.Refuse("a bias needs a weight");
  call.Begin(mean != nullptr ? "layernorm_backward" : "rmsnorm_backward");
  const auto input = [&](const Tensor& tensor, const Layout& view, at::ScalarType dtype) {
    if (tensor.scalar_type() != dtype) call.Refuse("its tensors differ in type");
    if (!tensor.is_contiguous()) call.Refuse("a tensor is not contiguous");
    call.Expect(tensor.numel() == c10::multiply_integers(view.sizes));
    call.Input(tensor, view);
  };
  const Layout dx = Layout::Dense(x.sizes());
  const Layout rows = dx.Matrix(shape.size());
  for (const Tensor* whole : {&dy, &x}) input(*whole, rows, call.dtype());
  for (const Tensor* statistic : {mean, &rstd}) {
    if (statistic != nullptr)
      input(*statistic, Layout::Dense(rows.sizes[0]), at::toOpMathType(call.dtype()));
  }
  const Layout columns = Layout::Dense(rows.sizes[1]);
  if (weight && weight->defined()) input(*weight, columns, call.dtype());
  call.Output(0, dx, call.dtype(), rows);
  for (size_t result = 1; IsGiven(weight) && result < wanted.size(); ++result)
    call.Output(result, Layout::Dense(shape), call.dtype(), columns);
  call.Then([&call, weight_counts = wanted[1], bias_counts = wanted.size() > 2 && wanted[2]] {
    if (!weight_counts) call.results[1].reset();
    if (!bias_counts) call.results[2].reset();
  });
}

inline void LayerNormBackward(AtenCall& call, const Tensor& dy, const Tensor& x, IntArrayRef shape,
                              const Tensor& mean, const Tensor& rstd, const MaybeTensor& weight,
                              const MaybeTensor& /*bias*/, std::array<bool, 3> wanted) {
  NormBackward(call, dy, x, shape, &mean, rstd, weight, wanted);
}

inline void RmsNormBackward(AtenCall& call, const Tensor& dy, const Tensor& x, IntArrayRef shape,
                            const Tensor& rstd, const MaybeTensor& weight,
                            std::array<bool, 2> wanted) {
  NormBackward(call, dy, x, shape, nullptr, rstd, weight, wanted);
}

inline void BatchNorm(AtenCall& call, const Tensor& x, const MaybeTensor& weight,
                      const MaybeTensor& bias, const MaybeTensor& mean, const MaybeTensor& variance,
                      bool training, double eps) {
  if (training || !IsGiven(mean) || !IsGiven(variance))
    call.Refuse("it takes its statistics from the batch");
  if (IsGiven(bias) && !IsGiven(weight)) call.Refuse("a bias needs a weight");
  if (!call.Expect(x.dim() >= 2)) return;
  call.Begin("batchnorm");
  call.Attribute("eps", eps);
  const Layout layout = Layout::Of(x);
  Layout view = layout.Moved(1, -1);
  if (x.is_cpu() && !x.is_contiguous(x.suggest_memory_format()))
    call.Refuse("on the host, its output has another layout than its input");
  if (view.IsRowMajor()) {
    view = view.Matrix();
  } else if (layout.IsRowMajor()) {
    view = Layout::Dense({x.size(0), x.size(1), c10::multiply_integers(x.sizes().slice(2))});
    call.Attribute("channels", "first");
  } else {
    call.Refuse("its channels are neither first nor last");
  }
  call.Input(x, view);
  for (const MaybeTensor* term : {&mean, &variance, &weight, &bias}) {
    if (*term && (*term)->defined()) call.Input(**term);
  }
  call.Output(0, layout, call.dtype(), view);
}

inline void NativeBatchNorm(AtenCall& call, const Tensor& x, const MaybeTensor& weight,
                            const MaybeTensor& bias, const MaybeTensor& mean,
                            const MaybeTensor& variance, bool training, double /*momentum*/,
                            double eps) {
  BatchNorm(call, x, weight, bias, mean, variance, training, eps);
  if (!call.refusal.empty()) return;
  call.Attribute("statistics", "true");
  const Layout channels = Layout::Dense(x.size(1));
  for (const size_t result : {1, 2})
    call.Output(result, channels, at::toOpMathType(call.dtype()), channels);
  if (call.gpu >= 0 || !mean) return;
  call.Then([&call, &running = *mean] {  // On the host, PyTorch's are empty.
    for (const size_t result : {1, 2}) call.results.at(result) = running.new_empty(0);
  });
}

inline void CudnnBatchNorm(AtenCall& call, const Tensor& x, const Tensor& weight,
                           const MaybeTensor& bias, const MaybeTensor& mean,
                           const MaybeTensor& variance, bool training, double /*momentum*/,
                           double eps) {
  BatchNorm(call, x, weight, bias, mean, variance, training, eps);
  call.Then([&] {  // Outside training, it saves nothing.
    for (const size_t result : {1, 2}) call.results.at(result) = at::empty(0, weight.options());
    call.results[3] = at::empty(0, weight.options().dtype(at::kByte));
  });
}

inline void AlongDimension(AtenCall& call, std::string_view operation, const Tensor& x, int64_t dim,
                           bool widens) {
  if (widens) call.Refuse("its output has another type than its input");
  if (x.dim() == 0) {
    call.Refuse("its input is a scalar");
    return;
  }
  if (!call.Expect(dim >= -x.dim() && dim < x.dim())) return;
  const Layout y = Layout::Dense(x.sizes());
  Layout from = Layout::Of(x).Moved(dim, -1);
  Layout to = y.Moved(dim, -1);
  if (from.IsRowMajor() && to.IsRowMajor()) from = to = to.Matrix();
  call.Begin(operation);
  call.Input(x, from);
  call.Output(0, y, call.dtype(), to);
}

inline void Softmax(AtenCall& call, const Tensor& x, int64_t dim, bool widens) {
  AlongDimension(call, "softmax", x, dim, widens);
}

inline void LogSoftmax(AtenCall& call, const Tensor& x, int64_t dim, bool widens) {
  AlongDimension(call, "log_softmax", x, dim, widens);
}

}  // namespace hone::torch
