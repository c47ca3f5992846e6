// A matmul problem in the terms that its strategies think in.
#pragma once

#include <optional>

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/families/matmul/shape.h"

namespace hone::matmul {

// Where a matrix is at launch.
struct Buffer {
  int slot;
  int alignment;
};

struct Product {
  Shape shape;
  v1::DType dtype;
  Buffer a, b, c;
};

// A matrix whose rows or columns are each contiguous: all that a library or a copy engine takes.
struct Lines {
  int slot;
  bool are_rows;
  int64_t count;
  int64_t length;
  int64_t pitch;         // Elements from one line to the next.
  int64_t batch_stride;  // Zero if there is one matrix.
  int alignment;         // Of every line's address, in bytes.
};

// NumPy's rules for `a @ b`: a vector gains a dimension, and leading dimensions broadcast.
StatusOr<v1::Tensor> OutputOf(const v1::Tensor& a, const v1::Tensor& b);

// Takes canonical tensors of matching shapes. Fails if the batch needs more than one stride.
StatusOr<Product> ProductOf(const v1::Problem& problem);

// The same product, as C' = B' A' if that makes the rows of C contiguous.
Product WithRowMajorOutput(const Product& product);

// None if neither rows nor columns are contiguous. Where both are, the lines run along k.
std::optional<Lines> LinesOfA(const Product& product);
std::optional<Lines> LinesOfB(const Product& product);
std::optional<Lines> LinesOfC(const Product& product);

}  // namespace hone::matmul
