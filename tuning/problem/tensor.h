// How tensors lie in memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

inline constexpr int kMaxRank = 8;
inline constexpr int kMaxAlignment = 256;  // What cudaMalloc gives; nothing gains from more.

// Zero for a value that is not a type.
int ElementBytes(v1::DType dtype);

// Of 16 bits or more.
inline bool IsFloat(v1::DType dtype) { return dtype >= v1::DTYPE_F16 && dtype <= v1::DTYPE_F64; }
inline bool IsFp8(v1::DType dtype) {
  return dtype == v1::DTYPE_F8E4M3 || dtype == v1::DTYPE_F8E5M2;
}

// Takes Hone's names, NumPy's and C's, in either case: "bf16", "BFloat16", "float", "uint8".
StatusOr<v1::DType> ParseDType(std::string_view name);

// Such as "float32".
std::string NumpyName(v1::DType dtype);

// Half the distance from 1 to the next value: the largest relative error of one rounding.
double UnitRoundoff(v1::DType dtype);

// Empty strides mean row-major.
v1::Tensor MakeTensor(v1::DType dtype, const std::vector<int64_t>& shape,
                      const std::vector<int64_t>& strides = {});

// The largest power of two, up to kMaxAlignment, that divides a byte count or an address.
int AlignmentOf(uint64_t bytes);

// Checks a tensor, and spells it in the one way that all equal layouts share: strides and
// alignment are explicit, and strides that no element uses are row-major.
// The functions below take such tensors, and cannot overflow on them.
StatusOr<v1::Tensor> Canonical(v1::Tensor tensor);

int64_t ElementCount(const v1::Tensor& tensor);

// From the start of the first element to the end of the last.
int64_t SpanBytes(const v1::Tensor& tensor);

bool IsRowMajor(const v1::Tensor& tensor);

// Whether its elements fill their span, in any order of its dimensions.
bool IsDense(const v1::Tensor& tensor);

// Whether two elements might share an address. Interleaved strides count as overlapping.
bool MayOverlap(const v1::Tensor& tensor);

// Such as "bf16[16,64]", with ":[128,1]" if it is not row-major and "@4" if it is less aligned.
std::string TensorText(const v1::Tensor& tensor);

// The inputs and then the outputs: the order of a plan's slots. Points into `problem`.
std::vector<const v1::Tensor*> TensorsOf(const v1::Problem& problem);

}  // namespace hone
