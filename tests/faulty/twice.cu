// The faulty family's kernels. With BROKEN they do not compile, and with HUGE that takes minutes.
#include "tests/faulty/twice.h"

namespace hone::test {

#ifdef BROKEN
static_assert(false, "this candidate is broken");
#endif

#ifdef HUGE
template <int kDepth>
__forceinline__ float Grow(float x) {
  if constexpr (kDepth == 0) {
    return sinf(x);
  } else {
    return Grow<kDepth - 1>(Grow<kDepth - 1>(x));
  }
}
extern "C" __global__ void huge(float* x) { *x = Grow<14>(*x); }
#endif

inline i64 Nanoseconds() {
  i64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

extern "C" __global__ void candidate(Conduct conduct, float* x, float* y, i64 n, float* null,
                                     i64 microseconds) {
  for (const i64 end = Nanoseconds() + 1000 * microseconds; Nanoseconds() < end;) {
  }
  Twice(conduct, x, y, n, null);
}

extern "C" __global__ void reference(const float* x, double* y, i64 n) {
  for (i64 i = 0; i < n; ++i) y[i] = 2.0 * x[i];
}

}  // namespace hone::test
