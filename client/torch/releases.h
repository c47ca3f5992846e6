// What differs between PyTorch's releases, from 2.9 on.
#pragma once

#include <ATen/Context.h>
#include <c10/core/DispatchKeySet.h>
#include <torch/csrc/api/include/torch/version.h>

#define HONE_TORCH_IS_BEFORE(minor) (TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < (minor))

namespace hone::torch {

// A tensor with one of these keys means something else than the values in its memory.
inline constexpr c10::DispatchKeySet kMoreThanMemory({
#if HONE_TORCH_IS_BEFORE(13)
    c10::DispatchKey::Named,
#endif
    c10::DispatchKey::Negative, c10::DispatchKey::ZeroTensor, c10::DispatchKey::Python});

// Whether `fp32_precision` is tf32 for a GPU's convolutions, or for its products.
inline bool PrefersTf32(bool is_convolution) {
#if HONE_TORCH_IS_BEFORE(10)
  return at::globalContext().float32Precision("cuda", is_convolution ? "conv" : "matmul") == "tf32";
#else
  const at::Float32Op op = is_convolution ? at::Float32Op::CONV : at::Float32Op::MATMUL;
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
         at::Float32Precision::TF32;
#endif
}

}  // namespace hone::torch
