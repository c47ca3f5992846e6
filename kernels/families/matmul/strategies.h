// The family's kinds of strategy. Each offers its guesses, best first, and adds a member's steps to
// a plan. They take a product from WithRowMajorOutput, with at least one element of output.
//
// A GPU's kinds offer at most `count` guesses, with costs as in guesses.h. SIZE_MAX asks for all.
#pragma once

#include <vector>

#include "kernels/families/common/guesses.h"
#include "kernels/families/matmul/cpu_kernel.h"
#include "kernels/families/matmul/product.h"
#include "tuning/family/family.h"

namespace hone::matmul {

// Coordinates have 32 bits in the tensor-core kernels, and tiles overhang.
inline constexpr int64_t kMaxExtent = 1 << 28;

// All of a GPU's strategies: the kinds below, with their operands packed if need be.
Guesses GpuGuesses(const Product& product, const v1::Environment& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "hopper": wgmma and TMA, for lines that are aligned to 16 bytes.
Guesses HopperGuesses(const Product& product, const v1::Environment& gpu, size_t count);
double HopperUs(const Product& product, const v1::Environment& gpu, const v1::Strategy& strategy);
Status AddHopper(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                 const v1::Strategy& strategy);

// "gemv": a few rows, with both factors contiguous along k at any address.
Guesses GemvGuesses(const Product& product, const v1::Environment& gpu, size_t count);
Status AddGemv(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
               const v1::Strategy& strategy);

// "portable": mma.sync, or for true f32 plain arithmetic, for contiguous lines at any address.
Guesses PortableGuesses(const Product& product, const v1::Environment& gpu, size_t count);
Status AddPortable(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "cublaslt": the library's suggestions, for matrices with contiguous rows or columns.
std::vector<v1::Strategy> CublasLtStrategies();
Status AddCublasLt(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "simple": any GPU, type and strides.
void AddSimple(v1::Plan& plan, const Product& product);

// "sequential", "simd" and "parallel": one cache-blocked kernel for the CPU, with portable code,
// vectors, and several threads. Unless the `whole` is wanted, it offers the likeliest blockings.
Guesses CpuGuesses(const Product& product, const v1::Environment& cpu, bool whole = false);
StatusOr<CpuCall> CpuCallOf(const Product& product, const v1::Environment& cpu,
                            const v1::Strategy& strategy);
Status AddCpuStep(v1::Plan& plan, const Product& product, const v1::Environment& cpu,
                  const v1::Strategy& strategy);

}  // namespace hone::matmul
