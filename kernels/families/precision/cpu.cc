#include "kernels/families/precision/cpu.h"

#include <algorithm>

#include "kernels/families/precision/conversion.h"
#include "tuning/family/plan.h"

namespace hone::kernels::precision {

void ConvertOnCpu(std::span<void* const> arguments) {
  const auto job = ValueOf<Conversion>(arguments[0]);
  auto* const halves = static_cast<F16*>(job.narrow);
  if (job.kind == Conversion::kNarrow) {
    for (i64 i = 0; i < job.count; ++i) Narrow(job.wide[i], halves[i]);
  } else if (job.kind == Conversion::kWiden) {
    for (i64 i = 0; i < job.count; ++i) job.wide[i] = Widen(halves[i]);
  }
  for (i64 line = 0; line < job.lines; ++line) {
    u32 bits = 0;
    for (i64 i = 0; i < job.count; ++i) bits = std::max(bits, MagnitudeBits(job.At(line, i)));
    const auto largest = std::bit_cast<float>(bits);
    job.scales[line] = largest / 127;
    for (i64 i = 0; i < job.count; ++i)
      static_cast<i8*>(job.narrow)[line * job.pitch + i] = Quantised(job.At(line, i), largest);
  }
}

}  // namespace hone::kernels::precision
