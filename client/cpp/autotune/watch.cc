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
constexpr int64_t kStretchBytes = 4096;
constexpr int64_t kReadAtOnce = 8 << 20;

constexpr int64_t kHostLookUs = 3;
constexpr int64_t kGpuLookUs = 50;  // With the wait for the stream.
constexpr int64_t kBytesPerUs = 8000;
constexpr double kMostLostUs = 20'000;

// A time step has a new value in every call, and a cache fills bit by bit. After this many checks,
// such changes cause no more, unless they halve the padding.
constexpr int kStrictWatches = 8;

// A look at a GPU's tensors waits for its stream, and a mask stays padded for good. So a relaxed
// watch takes costly looks at each of these calls, and then whenever the count doubles.
bool IsDue(uint64_t calls) { return calls <= 128 || std::has_single_bit(calls); }

Status Append(std::string& to, const kernels::Buffer& buffer, int64_t at, int64_t bytes,
              Watch::Stream stream) {
  const char* const from = static_cast<const char*>(buffer.data) + at;
  if (!buffer.on_gpu) {
    to.append(from, bytes);
    return OkStatus();
  }
  to.resize(to.size() + bytes);
  return kernels::CopyFromGpu(&to[to.size() - bytes], from, bytes, stream.value_or(nullptr));
}

// Its start, its middle and its end; all of a small one.
StatusOr<std::string> Glimpse(const kernels::Buffer& buffer, Watch::Stream stream) {
  const int64_t bytes = buffer.data == nullptr ? 0 : buffer.bytes;
  const int64_t stretch = bytes <= 3 * kStretchBytes ? bytes : kStretchBytes;
  std::string sample;
  for (const int64_t at : {int64_t{0}, bytes / 32 * 16, bytes - stretch}) {
    if (std::ssize(sample) == bytes) break;
    HONE_RETURN_IF_ERROR(Append(sample, buffer, at, stretch, stream));
  }
  return sample;
}

StatusOr<bool> HasOneValue(const Argument& tensor, Watch::Stream stream) {
  const kernels::Buffer& buffer = tensor.buffer;
  const int64_t width = std::max(tensor.element_bytes, 1);
  std::string copy;
  for (int64_t at = 0; at + width < buffer.bytes; at += kReadAtOnce) {
    const int64_t bytes = std::min(kReadAtOnce + width, buffer.bytes - at);
    copy.clear();
    if (buffer.on_gpu) HONE_RETURN_IF_ERROR(Append(copy, buffer, at, bytes, stream));
    const std::string_view chunk(
        buffer.on_gpu ? copy.data() : static_cast<const char*>(buffer.data) + at, bytes);
    if (!chunk.starts_with(chunk.substr(width)) && !IsUniform(chunk, tensor)) return false;
  }
  return true;
}

StatusOr<bool> IsTiled(const Argument& tensor, Watch::Stream stream) {
  const int64_t bytes =
      std::min({tensor.row_bytes, tensor.buffer.bytes - tensor.row_bytes, kStretchBytes});
  if (bytes <= 0) return false;
  std::string rows;
  for (const int64_t at : {int64_t{0}, tensor.row_bytes})
    HONE_RETURN_IF_ERROR(Append(rows, tensor.buffer, at, bytes, stream));
  return rows.starts_with(rows.substr(bytes));
}

}  // namespace

bool IsCaptured(Watch::Stream stream) { return stream && kernels::IsCapturing(*stream); }

StatusOr<std::shared_ptr<Watch>> Watch::Over(std::span<const Argument> tensors, Stream stream,
                                             bool with_ranks, const Watch* earlier) {
  auto watch = std::make_shared<Watch>();
  watch->earlier_watches_ = earlier != nullptr ? earlier->earlier_watches_ + 1 : 0;
  watch->looks_are_costly_ = with_ranks;
  for (size_t place = 0; place < tensors.size() && watch->flats_.size() < kMostTensors; ++place) {
    // Among many sparse tensors, another one ends in a zero each time.
    if (earlier != nullptr && watch->is_lenient() &&
        std::ranges::count(earlier->flats_, place, &Flat::place) == 0)
      continue;
    HONE_ASSIGN_OR_RETURN(Flat flat, Describe(tensors, place, stream));
    if (flat.head.empty() && flat.tail.empty() && !flat.tiled) continue;
    watch->flats_.push_back(std::move(flat));
    watch->looks_are_costly_ |= tensors[place].buffer.on_gpu;
  }
  return watch;
}

std::string Watch::Signature() const {
  std::string text;
  for (const Flat& flat : flats_)
    text += fmt::format("{} {} {} {}\n", flat.place, Hash(flat.head), Hash(flat.tail), flat.tiled);
  return text;
}

std::vector<size_t> Watch::places() const {
  std::vector<size_t> places(flats_.size());
  std::ranges::transform(flats_, places.begin(), &Flat::place);
  return places;
}

bool Watch::has_blind_spots() const {
  return flats_.size() == kMostTensors || std::ranges::any_of(flats_, [&](const Flat& flat) {
           return flat.looks_uniform && (looks_are_costly_ || flat.is_sampled);
         });
}

StatusOr<bool> Watch::AddUniform(std::span<const Argument> tensors, Stream stream) {
  bool found = false;
  for (size_t place = 0; place < tensors.size(); ++place) {
    HONE_ASSIGN_OR_RETURN(Flat flat, Describe(tensors, place, stream));
    HONE_ASSIGN_OR_RETURN(const bool uniform,
                          flat.looks_uniform ? HasOneValue(tensors[place], stream) : false);
    if (!uniform) continue;
    if (flat.is_sampled) flat.whole_bytes = tensors[place].buffer.bytes;
    std::erase_if(flats_, [&](const Flat& other) { return other.place == place; });
    flats_.push_back(std::move(flat));
    found = true;
  }
  return found;
}

std::chrono::microseconds Watch::cost() const {
  int64_t us = 0;
  for (const Flat& flat : flats_)
    us += (flat.on_gpu ? kGpuLookUs : kHostLookUs) + (flat.whole_bytes / kBytesPerUs);
  return std::chrono::microseconds(us);
}

bool Watch::is_tired() const {
  return gain_us_ &&
         static_cast<double>(calls_) * (static_cast<double>(cost().count()) - *gain_us_) >
             kMostLostUs;
}

bool Watch::Rests() { return !IsDue(++calls_) && looks_are_costly_ && !is_strict() && !outdated_; }

StatusOr<bool> Watch::AreUnchanged(std::span<const Argument> tensors, Stream stream,
                                   const std::function<Status(std::span<double>)>& agree) {
  if (outdated_) return false;
  if (IsCaptured(stream)) return !is_strict();
  bool same = true;
  for (auto flat = flats_.begin(); same && flat != flats_.end(); ++flat) {
    HONE_ASSIGN_OR_RETURN(
        same, flat->place < tensors.size() ? IsAsFlat(*flat, tensors[flat->place], stream) : false);
  }
  double changed = same ? 0 : 1;
  if (agree) HONE_RETURN_IF_ERROR(agree({&changed, 1}));
  if (changed > 0) outdated_ = true;
  return changed == 0;
}

StatusOr<Watch::Flat> Watch::Describe(std::span<const Argument> tensors, size_t place,
                                      Stream stream) {
  const Argument& tensor = tensors[place];
  HONE_ASSIGN_OR_RETURN(const std::string sample, Glimpse(tensor.buffer, stream));
  const FlatEnds ends = FlatEndsOf(sample, tensor);
  Flat flat{.place = place,
            .head = sample.substr(0, ends.head),
            .tail = sample.substr(sample.size() - ends.tail),
            .on_gpu = tensor.buffer.on_gpu,
            .looks_uniform = IsUniform(sample, tensor),
            .is_sampled = std::ssize(sample) < tensor.buffer.bytes};
  if (ends.tail < sample.size()) {
    HONE_ASSIGN_OR_RETURN(flat.tiled, IsTiled(tensor, stream));
  }
  return flat;
}

StatusOr<bool> Watch::IsAsFlat(const Flat& flat, const Argument& tensor, Stream stream) const {
  HONE_ASSIGN_OR_RETURN(const std::string sample, Glimpse(tensor.buffer, stream));
  if (!sample.starts_with(flat.head) || !sample.ends_with(flat.tail)) {
    if (!is_lenient()) return false;
    const auto is_kept = [&](size_t now, const std::string& before) {
      return now >= before.size() || (before.size() < sample.size() && 2 * now > before.size());
    };
    const FlatEnds ends = FlatEndsOf(sample, tensor);
    if (!is_kept(ends.head, flat.head) || !is_kept(ends.tail, flat.tail)) return false;
  }
  if (flat.tiled) return IsTiled(tensor, stream);
  return flat.whole_bytes > 0 ? HasOneValue(tensor, stream) : true;
}

bool Watch::is_lenient() const { return earlier_watches_ >= kStrictWatches; }

}  // namespace hone::internal
