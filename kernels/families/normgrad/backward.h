// A norm's backward pass, as kernels and host functions receive it. All tensors are row-major.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels::normgrad {

struct Backward {
  const void* dy;
  const void* x;
  const void* mean;  // Like the next, one accumulator for each row. Null for rmsnorm.
  const void* rstd;
  const void* weight;  // Null if the problem has none, and then so are its gradient and the bias's.
  void* dx;
  void* dweight;
  void* dbias;  // Null for rmsnorm.
  i64 rows;
  i64 columns;
};

// What the forward pass has made of one row, and the two sums that its gradient needs. Each `slope`
// is an element of dy times its weight.
template <typename Value>
struct Row {
  Value mean = 0;
  Value rstd = 0;
  Value slopes = 0;
  Value projection = 0;

  static Row Of(const Backward& backward, i64 row, bool centred) {
    return {centred ? static_cast<const Value*>(backward.mean)[row] : 0,
            static_cast<const Value*>(backward.rstd)[row]};
  }

  Value Normal(Value x) const { return (x - mean) * rstd; }

  void Add(Value slope, Value normal) {
    slopes += slope;
    projection += slope * normal;
  }

  // Turns the sums into means.
  void Conclude(i64 columns, bool centred) {
    slopes = centred ? slopes / static_cast<Value>(columns) : 0;
    projection /= static_cast<Value>(columns);
  }

  Value Gradient(Value slope, Value normal) const {
    return (slope - slopes - normal * projection) * rstd;
  }
};

}  // namespace hone::kernels::normgrad
