// Hone's problems for PyTorch's products of 8 bits, and for its grouped one. Each function takes
// the arguments of the operator that it is named for.
#pragma once

#include "client/torch/products.h"

namespace hone::torch {

using MaybeType = std::optional<at::ScalarType>;

// Returns false if they are no matrices.
inline bool BeginServed(AtenCall& call, const Tensor& a, const Tensor& b, int64_t rank_of_b = 2) {
  if (!call.Expect(a.dim() == 2 && b.dim() == rank_of_b)) return false;
  call.takes_any_type = true;
  call.Begin("matmul");
  call.Input(a);
  call.Input(b);
  return true;
}

inline void Scaled(AtenCall& call, const Tensor& a, const Tensor& b, const Tensor& scale_a,
                   const Tensor& scale_b, const MaybeTensor& bias, const MaybeTensor& scale_result,
                   MaybeType dtype, bool fast, const Tensor* out) {
  if (IsGiven(scale_result)) call.Refuse("its result has a scale");
  if (!BeginServed(call, a, b)) return;
  call.settings = fast ? 1 : 0;
  for (const Tensor* scale : {&scale_a, &scale_b})
    call.Input(*scale, scale->numel() == 1 ? Layout() : Layout::Of(*scale));
  if (bias && bias->defined() && call.Expect(bias->dim() == 1)) call.Input(*bias);
  AddProduct(call, {a.size(0), b.size(1)}, dtype.value_or(a.scalar_type()), out);
}

inline void ScaledMm(AtenCall& call, const Tensor& a, const Tensor& b, const Tensor& scale_a,
                     const Tensor& scale_b, const MaybeTensor& bias,
                     const MaybeTensor& scale_result, MaybeType dtype, bool fast) {
  Scaled(call, a, b, scale_a, scale_b, bias, scale_result, dtype, fast, nullptr);
}

inline void ScaledMmOut(AtenCall& call, const Tensor& a, const Tensor& b, const Tensor& scale_a,
                        const Tensor& scale_b, const MaybeTensor& bias,
                        const MaybeTensor& scale_result, MaybeType dtype, bool fast, Tensor& out) {
  Scaled(call, a, b, scale_a, scale_b, bias, scale_result, dtype.value_or(out.scalar_type()), fast,
         &out);
}

inline void IntMm(AtenCall& call, const Tensor& a, const Tensor& b) {
  if (BeginServed(call, a, b)) AddProduct(call, {a.size(0), b.size(1)}, at::kInt, nullptr);
}

inline void IntMmOut(AtenCall& call, const Tensor& a, const Tensor& b, Tensor& out) {
  if (BeginServed(call, a, b)) AddProduct(call, {a.size(0), b.size(1)}, at::kInt, &out);
}

inline void GroupedMm(AtenCall& call, const Tensor& a, const Tensor& b, const MaybeTensor& offsets,
                      const MaybeTensor& bias, MaybeType dtype) {
  if (!offsets || !offsets->defined() || a.dim() != 2 || b.dim() != 3) {
    call.Refuse("its groups do not divide the rows of one matrix");
    return;
  }
  call.Expect(!IsGiven(bias) && dtype.value_or(call.dtype()) == call.dtype());
  if (b.size(2) * b.itemsize() % 16 != 0) call.Refuse("PyTorch pads its output's rows");
  if (!BeginServed(call, a, b, 3)) return;
  call.Attribute("roles", "offsets");
  call.Input(*offsets);
  AddProduct(call, {a.size(0), b.size(2)}, call.dtype(), nullptr);
}

}  // namespace hone::torch
