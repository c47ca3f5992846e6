#pragma once

#include <span>
#include <utility>
#include <vector>

#include "hone/worker/worker.pb.h"

namespace hone::server {

// The host's bytes that each launch of a run reads and writes. All batches have the same number of
// rows, so the last may begin within the one before it.
class Batches {
 public:
  // `tensors` are the run's, by slot. Both must outlive this.
  Batches(const worker::Run& run, std::span<const std::span<char>> tensors)
      : run_(run), tensors_(tensors) {}

  int64_t count() const;
  size_t slots() const { return tensors_.size(); }
  bool IsInput(size_t slot) const { return std::cmp_less(slot, run_.problem().inputs_size()); }

  // Otherwise all batches have the same bytes in the slot.
  bool Varies(size_t slot) const;

  std::span<char> Of(size_t slot, int64_t batch) const;

  // Its end, without the rows of the batch before.
  std::span<char> NewIn(size_t slot, int64_t batch) const;

 private:
  std::span<char> RowsOf(size_t slot, int64_t begin, int64_t end) const;
  int64_t EndOf(int64_t batch) const;

  const worker::Run& run_;
  std::span<const std::span<char>> tensors_;
};

}  // namespace hone::server
