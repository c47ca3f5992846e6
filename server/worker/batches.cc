#include "server/worker/batches.h"

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/parts.h"

namespace hone::server {

int64_t Batches::count() const {
  return run_.has_rows() ? CeilDiv(run_.rows().count(), run_.rows().batch()) : 1;
}

bool Batches::Varies(size_t slot) const {
  return run_.has_rows() && IsCut(run_.problem(), static_cast<int>(slot));
}

std::span<char> Batches::Of(size_t slot, int64_t batch) const {
  return RowsOf(slot, EndOf(batch) - run_.rows().batch(), EndOf(batch));
}

std::span<char> Batches::NewIn(size_t slot, int64_t batch) const {
  return RowsOf(slot, EndOf(batch - 1), EndOf(batch));
}

std::span<char> Batches::RowsOf(size_t slot, int64_t begin, int64_t end) const {
  if (!Varies(slot)) return tensors_[slot];
  const int64_t row_bytes = std::ssize(tensors_[slot]) / run_.problem().inputs(0).shape(0);
  return tensors_[slot].subspan(begin * row_bytes, (end - begin) * row_bytes);
}

int64_t Batches::EndOf(int64_t batch) const {
  return run_.rows().first() + std::min((batch + 1) * run_.rows().batch(), run_.rows().count());
}

}  // namespace hone::server
