#pragma once

#include <vector>

#include "kernels/families/knn/cpu_micro.h"

namespace hone::kernels::knn {

// Gives rows of a sheet as contiguous floats. They last until the next call.
class Widener {
 public:
  Widener(const Sheet& sheet, int dtype, i64 dim) : sheet_(sheet), dtype_(dtype), dim_(dim) {}

  FloatRows operator()(i64 first, i64 count) {
    return WithStored(dtype_, [&]<typename Element>(Element) -> FloatRows {
      if constexpr (kSame<Element, float>) {
        if (sheet_.stride == 1) return {&sheet_.At<float>(first, 0), sheet_.pitch, count};
      }
      copy_.resize(count * dim_);
      for (i64 row = 0; row < count; ++row) {
        const Element* const from = &sheet_.At<Element>(first + row, 0);
        for (i64 i = 0, stride = sheet_.stride; i < dim_; ++i)
          copy_[row * dim_ + i] = static_cast<float>(Widen(from[i * stride]));
      }
      return {copy_.data(), dim_, count};
    });
  }

 private:
  Sheet sheet_;
  int dtype_;
  i64 dim_;
  std::vector<float> copy_;
};

}  // namespace hone::kernels::knn
