// The vector instructions that CPU kernels are compiled for, through Highway.
#pragma once

#include <hwy/detect_targets.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace hone::kernels {

struct InstructionSet {
  std::string_view name;
  int64_t highway_target;
  int vector_bytes;
  int registers;
};

// Widest first.
inline constexpr std::array<InstructionSet, 3> kInstructionSets = {{
    {"avx512", HWY_AVX3, 64, 32},
    {"avx2", HWY_AVX2, 32, 16},
    {"neon", HWY_NEON, 16, 32},
}};

// In place of an index of those: plain C++.
inline constexpr int64_t kPortable = -1;

// For a file that Highway compiles once for each target: whether this is one of the above; and a
// function's versions in their order, with null for those of another architecture.
#define HONE_WANTS_TARGET (HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_NEON))
#define HONE_VERSIONS_OF(function) \
  {HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_NEON(function)}

}  // namespace hone::kernels
