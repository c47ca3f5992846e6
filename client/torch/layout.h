// Views of a tensor that need no tensor.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/accumulate.h>
#include <c10/util/strides.h>

namespace hone::torch {

struct Layout {
  at::DimVector sizes;
  at::DimVector strides;

  static Layout Of(const at::Tensor& tensor) {
    return {at::DimVector(tensor.sizes()), at::DimVector(tensor.strides())};
  }

  static Layout Dense(at::IntArrayRef sizes,
                      at::MemoryFormat format = at::MemoryFormat::Contiguous) {
    if (format == at::MemoryFormat::Contiguous)
      return {at::DimVector(sizes), c10::contiguous_strides(sizes)};
    Layout last = Layout{at::DimVector(sizes), at::DimVector(sizes)}.Moved(1, -1);
    last.strides = c10::contiguous_strides(last.sizes);
    return last.Moved(-1, 1);
  }

  // As torch.movedim.
  Layout Moved(int64_t from, int64_t to) const {
    Layout moved = *this;
    const auto rank = static_cast<int64_t>(sizes.size());
    for (at::DimVector* values : {&moved.sizes, &moved.strides}) {
      const int64_t value = (*values)[(from + rank) % rank];
      values->erase(values->begin() + (from + rank) % rank);
      values->insert(values->begin() + (to + rank) % rank, value);
    }
    return moved;
  }

  bool IsRowMajor() const {
    int64_t expected = 1;
    for (size_t i = sizes.size(); i-- > 0; expected *= sizes[i]) {
      if (sizes[i] != 1 && strides[i] != expected) return false;
    }
    return true;
  }

  // A row-major one as a matrix, whose rows are its last `trailing` dimensions.
  Layout Matrix(size_t trailing = 1) const {
    const auto* const split = sizes.end() - trailing;
    return Dense(
        {c10::multiply_integers(sizes.begin(), split), c10::multiply_integers(split, sizes.end())});
  }
};

}  // namespace hone::torch
