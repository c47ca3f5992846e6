#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "client/cpp/autotune/candidates.h"

namespace hone::internal {

// Notices when a warm-up ends. A check on zeros, on a range or on a padded tensor says little of
// the data that comes later. So a winner that has passed there runs only in calls where a look
// finds those tensors as flat as they were. Thread-safe once it has begun.
class Watch {
 public:
  using Stream = std::optional<kernels::Stream>;

  // Samples a call's tensors, which waits for the stream. If none is flat, the result is empty.
  // `earlier` is the watch that this one replaces, if there was one.
  static StatusOr<std::shared_ptr<Watch>> Over(std::span<const Argument> tensors, Stream stream,
                                               const Watch* earlier);

  bool empty() const { return flats_.empty(); }

  // Equal for calls whose tensors are flat in the same way.
  std::string Signature() const;

  // Of the flat ones, among the call's tensors.
  std::vector<size_t> places() const;

  // Of one look, roughly.
  std::chrono::microseconds cost() const;

  // Takes what the winner saves in a call.
  void Begin(double gain_us);

  // Its looks have kept costing more than that, so the default had better run.
  bool is_tired() const;

  // Whether the winner may run in a call with these tensors.
  StatusOr<bool> Covers(std::span<const Argument> tensors, Stream stream) {
    return is_tired() ? false : Look(tensors, stream);
  }

  // Whether the tensors at `places` are as flat as before. After one change it is false for good.
  // It is also false in a capture, since nobody reads a replay's data. With `agree`, all ranks must
  // look at once.
  StatusOr<bool> Look(std::span<const Argument> tensors, Stream stream,
                      const std::function<Status(std::span<double>)>& agree = {});

 private:
  struct Flat {
    size_t place = 0;
    std::string head;  // The equal elements that its sample begins with, and those that it ends in.
    std::string tail;
    std::string pattern = {};  // Its sample, if that is one.
    bool on_gpu = false;
    bool tiled = false;       // Its second row begins as its first does.
    int64_t whole_bytes = 0;  // If it has one value, also beyond its sample.
  };

  static StatusOr<Flat> Describe(const Argument& tensor, Stream stream);
  StatusOr<bool> IsAsFlat(const Flat& flat, const Argument& tensor, Stream stream) const;
  bool is_lenient() const;

  std::vector<Flat> flats_;
  int earlier_watches_ = 0;
  double loss_us_ = 0;  // In each call: a look's cost, less the winner's gain.
  std::atomic<uint64_t> looks_ = 0;
  std::atomic<bool> outdated_ = false;
};

bool IsCaptured(Watch::Stream stream);

}  // namespace hone::internal
