#pragma once

namespace hone::kernels {

// Keeps this thread's widest multiply-add units busy for about a tenth of a millisecond, and
// returns how many f32 operations that was.
double SpinArithmetic();

}  // namespace hone::kernels
