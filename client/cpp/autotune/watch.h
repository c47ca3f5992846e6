#pragma once

#include <atomic>
#include <memory>

#include "client/cpp/autotune/candidates.h"

namespace hone::internal {

// Notices when a warm-up ends. A check on zeros, or on a padded tensor, says little of the data
// that comes later. So a winner that has passed there runs only while those tensors stay as flat as
// they were, and is then checked again. Thread-safe.
class Watch {
 public:
  using Stream = std::optional<kernels::Stream>;

  // Reads a call's tensors, which waits for the stream. If none is flat, the result is empty.
  // `earlier` is the watch that this one replaces, if there was one.
  static StatusOr<std::shared_ptr<Watch>> Over(std::span<const Argument> tensors, Stream stream,
                                               bool with_ranks, const Watch* earlier);

  bool empty() const { return flats_.empty(); }

  // Equal for calls whose tensors are flat in the same way.
  std::string Signature() const;

  // Of the flat ones, among the call's tensors.
  std::vector<size_t> places() const;

  // A graph is replayed on data that nobody reads. Call this before the watch is shared.
  void DistrustCaptures() { distrusts_captures_ = true; }
  bool distrusts_captures() const { return distrusts_captures_; }

  // Counts a call, and says whether it may go without Covers. It reads no tensor.
  bool Rests(Stream stream);

  // Whether the check holds for a call with these tensors; only those at `places` are read. Once
  // the data has changed, it holds for none. With `agree`, all ranks must ask at once.
  StatusOr<bool> Covers(std::span<const Argument> tensors, Stream stream,
                        const std::function<Status(std::span<double>)>& agree = {});

 private:
  struct Flat {
    size_t place = 0;
    std::string head;  // The equal elements that its sample begins with, and those that it ends in.
    std::string tail;
    bool throughout = false;  // It is larger than its sample, and was read whole.
    bool tiled = false;       // Its second row begins as its first does.
  };

  static StatusOr<Flat> Describe(const Argument& tensor, Stream stream);
  StatusOr<bool> IsAsFlat(const Flat& flat, const Argument& tensor, Stream stream) const;
  bool is_lenient() const;

  std::vector<Flat> flats_;
  int earlier_watches_ = 0;
  bool looks_are_costly_ = false;
  bool distrusts_captures_ = false;
  std::atomic<uint64_t> calls_ = 0;
  std::atomic<bool> outdated_ = false;
};

}  // namespace hone::internal
