// y = x + x, computed well or badly, on the CPU or by one GPU thread.
#pragma once

#include "kernels/device/element.h"

namespace hone::test {

enum class Conduct { kQuick, kSlow, kCrash, kHang, kHalfWork, kHalfOutput, kOverrun, kChangeInput };

// `Wait(microseconds)` passes the time. The wrong candidates take none, so they would win.
template <typename Wait>
void Twice(Conduct conduct, float* x, float* y, i64 n, volatile float* null, const Wait& wait) {
  if (conduct == Conduct::kCrash) *null = 1;
  if (conduct == Conduct::kHang) wait(8'000'000);
  if (conduct == Conduct::kSlow) wait(2000);
  if (conduct == Conduct::kQuick) wait(100);
  for (i64 i = 0; i < (conduct == Conduct::kHalfOutput ? n / 2 : n); ++i) {
    y[i] = conduct == Conduct::kHalfWork ? x[i] : x[i] + x[i];
  }
  if (conduct == Conduct::kOverrun) y[n] = 0;
  if (conduct == Conduct::kChangeInput) x[n / 2] = 5;
}

}  // namespace hone::test
