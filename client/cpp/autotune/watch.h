#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "client/cpp/autotune/candidates.h"

namespace hone::internal {

// Notices when a warm-up ends. A check on zeros, or on a padded tensor, says little of the data
// that comes later. So a winner that has passed there runs only while those tensors stay as flat as
// they were, and is then checked again.
//
// A watch is relaxed at first: it samples tensors, and spaces its looks out where they are costly.
// A strict one reads all of each uniform tensor, at every call. Thread-safe once it is set up.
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

  // Whether a relaxed watch might overlook the first other values in a uniform tensor.
  bool has_blind_spots() const;

  // Takes the same tensors as Over, and watches all that are uniform in full. False if none is.
  StatusOr<bool> AddUniform(std::span<const Argument> tensors, Stream stream);

  // `gain_us` is what the winner saves in a call.
  void MakeStrict(double gain_us) { gain_us_ = gain_us; }
  bool is_strict() const { return gain_us_.has_value(); }

  // Of one look, roughly.
  std::chrono::microseconds cost() const;

  // Its looks have kept costing more than they are worth, so the default had better run.
  bool is_tired() const;

  // Counts a call, and says whether it may go without Covers. It reads no tensor.
  bool Rests();

  // Whether the winner may run in a call with these tensors.
  StatusOr<bool> Covers(std::span<const Argument> tensors, Stream stream) {
    return is_tired() ? false : AreUnchanged(tensors, stream);
  }

  // Only those at `places` are read. After one change it is false for good. A strict watch also
  // says so in a capture, since nobody reads a replay's data. With `agree`, all ranks ask at once.
  StatusOr<bool> AreUnchanged(std::span<const Argument> tensors, Stream stream,
                              const std::function<Status(std::span<double>)>& agree = {});

 private:
  struct Flat {
    size_t place = 0;
    std::string head;  // The equal elements that its sample begins with, and those that it ends in.
    std::string tail;
    bool on_gpu = false;
    bool looks_uniform = false;  // Its sample has one value.
    bool is_sampled = false;     // It is larger than that.
    bool tiled = false;          // Its second row begins as its first does.
    int64_t whole_bytes = 0;     // If a look reads all of it.
  };

  static StatusOr<Flat> Describe(std::span<const Argument> tensors, size_t place, Stream stream);
  StatusOr<bool> IsAsFlat(const Flat& flat, const Argument& tensor, Stream stream) const;
  bool is_lenient() const;

  std::vector<Flat> flats_;
  int earlier_watches_ = 0;
  bool looks_are_costly_ = false;
  std::optional<double> gain_us_;  // If it is strict.
  std::atomic<uint64_t> calls_ = 0;
  std::atomic<bool> outdated_ = false;
};

bool IsCaptured(Watch::Stream stream);

}  // namespace hone::internal
