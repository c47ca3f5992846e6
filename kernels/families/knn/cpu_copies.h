#pragma once

#include <vector>

#include "kernels/families/knn/cpu_micro.h"

namespace hone::kernels::knn {

// Finds the vectors that repeat k earlier ones bit for bit, while scoring has them in the cache. It
// remembers a bounded number, and one that it misses is merely measured. Each thread has its own.
class CopyFinder {
 public:
  // For up to `count` vectors.
  CopyFinder(const Search& search, int dtype, i64 count);

  // Takes blocks in rising order; `first` is the index of this one's first vector. `sums` are the
  // block's, and serve as a hash that is already paid for.
  void MarkSurplus(i64 first, FloatRows vectors, FloatRows sums, VectorNote* notes);

 private:
  struct Original {
    u32 hash = 0;
    int index = 0;
    int count = 0;  // Of the vectors that equal it, itself included.
  };

  bool AreEqual(i64 one, i64 other) const;

  const Search& search_;
  i64 element_bytes_;
  std::vector<Original> originals_;  // By hash.
};

}  // namespace hone::kernels::knn
