#include "client/cpp/autotune/watch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/hash.h"
#include "client/cpp/autotune/variation.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

constexpr size_t kMostTensors = 16;  // A model has a flat bias or norm in each of its layers.
constexpr int kMostWatches = 8;

// A look at a GPU's tensors waits for its stream, and a bias may stay zero for good. So after this
// many calls, which outlast a warm-up, there is a look only each time that their number doubles.
constexpr uint64_t kCloselyWatchedCalls = 128;

// Its start, its middle and its end; all of a small one.
StatusOr<std::string> Glimpse(const Argument& tensor, Watch::Stream stream) {
  constexpr int64_t kStretchBytes = 4096;
  const kernels::Buffer& buffer = tensor.buffer;
  const int64_t bytes = buffer.data == nullptr ? 0 : buffer.bytes;
  const int64_t stretch = bytes <= 3 * kStretchBytes ? bytes : kStretchBytes;
  std::string sample;
  for (const int64_t at : {int64_t{0}, bytes / 32 * 16, bytes - stretch}) {
    if (std::ssize(sample) == bytes) break;
    sample.resize(sample.size() + stretch);
    char* const to = &sample[sample.size() - stretch];
    const char* const from = static_cast<const char*>(buffer.data) + at;
    if (buffer.on_gpu) {
      HONE_RETURN_IF_ERROR(kernels::CopyFromGpu(to, from, stretch, stream.value_or(nullptr)));
    } else {
      std::memcpy(to, from, stretch);
    }
  }
  return sample;
}

bool IsCaptured(Watch::Stream stream) { return stream && kernels::IsCapturing(*stream); }

}  // namespace

StatusOr<std::shared_ptr<Watch>> Watch::Over(std::span<const Argument> tensors, Stream stream,
                                             bool with_ranks, const Watch* earlier) {
  auto watch = std::make_shared<Watch>();
  watch->earlier_watches_ = earlier != nullptr ? earlier->earlier_watches_ + 1 : 0;
  watch->looks_are_costly_ = with_ranks;
  for (size_t place = 0; place < tensors.size() && watch->ends_.size() < kMostTensors; ++place) {
    HONE_ASSIGN_OR_RETURN(const std::string sample, Glimpse(tensors[place], stream));
    const size_t flat_bytes = FlatEndOf(sample, tensors[place]);
    if (flat_bytes == 0) continue;
    watch->ends_.push_back({place, sample.substr(sample.size() - flat_bytes)});
    watch->looks_are_costly_ |= tensors[place].buffer.on_gpu;
  }
  return watch;
}

std::string Watch::Signature() const {
  std::string text;
  for (const FlatEnd& end : ends_) text += fmt::format("{} {}\n", end.place, Hash(end.run));
  return text;
}

std::vector<size_t> Watch::places() const {
  std::vector<size_t> places(ends_.size());
  std::ranges::transform(ends_, places.begin(), &FlatEnd::place);
  return places;
}

bool Watch::has_seen_enough() const { return earlier_watches_ >= kMostWatches; }

bool Watch::Rests(Stream stream) {
  const uint64_t calls = ++calls_;
  return looks_are_costly_ && calls > kCloselyWatchedCalls && !std::has_single_bit(calls) &&
         !outdated_ && !(distrusts_captures_ && IsCaptured(stream));
}

StatusOr<bool> Watch::Covers(std::span<const Argument> tensors, Stream stream,
                             const std::function<Status(std::span<double>)>& agree) {
  if (outdated_) return false;
  if (IsCaptured(stream)) return !distrusts_captures_;
  double changed = 0;
  for (const auto& [place, run] : ends_) {
    HONE_ASSIGN_OR_RETURN(const std::string sample,
                          Glimpse(place < tensors.size() ? tensors[place] : Argument(), stream));
    if (!sample.ends_with(run)) changed = 1;
  }
  if (agree) HONE_RETURN_IF_ERROR(agree({&changed, 1}));
  if (changed > 0) outdated_ = true;
  return changed == 0;
}

}  // namespace hone::internal
