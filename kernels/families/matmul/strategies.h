// The family's kinds of strategy. Each offers its guesses, best first, and plans its members.
// They take a product from WithRowMajorOutput, with at least one element of output.
#pragma once

#include <vector>

#include "kernels/families/matmul/product.h"
#include "tuning/family.h"

namespace hone::matmul {

using Guesses = std::vector<Guess>;

// "hopper": our wgmma and TMA kernel, for 16-bit types whose lines are aligned to 16 bytes.
Guesses HopperGuesses(const Product& product, const v1::Environment& gpu);
StatusOr<v1::Plan> PlanHopper(const Product& product, const v1::Environment& gpu,
                              const v1::Strategy& strategy);

// "cublaslt": the library's suggestions, for matrices with contiguous rows or columns.
std::vector<v1::Strategy> CublasLtStrategies();
StatusOr<v1::Plan> PlanCublasLt(const Product& product, const v1::Environment& gpu,
                                const v1::Strategy& strategy);

// "simple": any GPU, type and strides.
v1::Strategy SimpleStrategy();
v1::Plan PlanSimple(const Product& product);

// "sequential", "simd" and "parallel": one cache-blocked kernel for the CPU, with portable code,
// vectors, and several threads.
Guesses CpuGuesses(const Product& product, const v1::Environment& cpu);
StatusOr<v1::Plan> PlanCpu(const Product& product, const v1::Environment& cpu,
                           const v1::Strategy& strategy);

// The name of a type in device code.
inline std::string ElementName(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return "F16";
    case v1::DTYPE_BF16: return "Bf16";
    case v1::DTYPE_F32: return "float";
    default: return "double";
  }
}

}  // namespace hone::matmul
