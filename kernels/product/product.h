// A batch of matrix products: the sizes, the types, and where the matrices are.
#pragma once

#include <optional>

#include "hone/v1/plan.pb.h"
#include "kernels/product/fusion.h"
#include "kernels/product/shape.h"

namespace hone::kernels::product {

struct Product {
  Shape shape;
  Buffer a, b, c;
  Fusion fusion;
  bool tf32 = false;  // The factors are f32, and may be rounded.
  int workspace_slot = 0;
  std::optional<double> a_bytes;  // What A takes in memory, if its elements repeat.
  std::vector<v1::Loop> loops;    // Over the batch's dimensions that one stride cannot walk.

  int alpha_slot() const { return workspace_slot + 1; }
  int beta_slot() const { return workspace_slot + 2; }
};

// A matrix whose rows or columns are each contiguous: all that a library or a copy engine takes.
struct Lines {
  Buffer buffer;
  bool are_rows;
  int64_t count;
  int64_t length;
  int64_t pitch;         // Elements from one line to the next.
  int64_t batch_stride;  // Zero if there is one matrix.
  int alignment;         // Of every line's address, in bytes.
  int grain;             // Of both its ends, up to 16.
};

// The same product as C' = B' A'.
Product Transposed(Product product);

// That, if it makes the rows of C contiguous.
Product WithRowMajorOutput(const Product& product);

Formula FormulaOf(const Product& product);

// None if neither rows nor columns are contiguous. Where both are, the lines run along k.
std::optional<Lines> LinesOfA(const Product& product);
std::optional<Lines> LinesOfB(const Product& product);
std::optional<Lines> LinesOfC(const Product& product);
std::optional<Lines> LinesOfTerm(const Product& product, const Term& term);

}  // namespace hone::kernels::product
