// y = x + x, computed well or badly, on the CPU or by one GPU thread.
#pragma once

#include "kernels/device/element.h"

namespace hone::test {

using kernels::i64;

enum class Conduct { kRight, kCrash, kHalfWork, kHalfOutput, kOverrun, kChangeInput };

inline void Twice(Conduct conduct, float* x, float* y, i64 n, volatile float* null) {
  if (conduct == Conduct::kCrash) *null = 1;
  for (i64 i = 0; i < (conduct == Conduct::kHalfOutput ? n / 2 : n); ++i) {
    y[i] = conduct == Conduct::kHalfWork ? x[i] : x[i] + x[i];
  }
  if (conduct == Conduct::kOverrun) y[n] = 0;
  if (conduct == Conduct::kChangeInput) x[n / 2] = 5;
}

}  // namespace hone::test
