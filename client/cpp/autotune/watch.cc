#include "client/cpp/autotune/watch.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "client/cpp/autotune/variation.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

constexpr int64_t kStretchBytes = 4096;
constexpr int64_t kReadAtOnce = 8 << 20;

constexpr int64_t kHostLookUs = 3;
constexpr int64_t kGpuLookUs = 50;  // With the wait for the stream.
constexpr int64_t kBytesPerUs = 8000;
constexpr double kMostLostUs = 20'000;

// A time step has a new value in every call, and a cache fills bit by bit. After this many checks,
// such changes cause no more, unless they halve the padding.
constexpr int kStrictWatches = 8;

// Real data has short runs by chance. On a GPU, they are not worth a wait at every call.
constexpr size_t kShortestGpuPadding = 8;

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
    if (chunk.starts_with(chunk.substr(width))) continue;
    // Zeros of both signs are one value.
    if (FlatEndsOf(std::string(chunk), tensor).tail < chunk.size()) return false;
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
                                             const Watch* earlier) {
  auto watch = std::make_shared<Watch>();
  watch->earlier_watches_ = earlier != nullptr ? earlier->earlier_watches_ + 1 : 0;
  for (size_t place = 0; place < tensors.size(); ++place) {
    // Among many sparse tensors, another one ends in a zero each time.
    if (earlier != nullptr && watch->is_lenient() &&
        std::ranges::count(earlier->flats_, place, &Flat::place) == 0)
      continue;
    HONE_ASSIGN_OR_RETURN(Flat flat, Describe(tensors[place], stream));
    if (flat.head.empty() && flat.tail.empty() && flat.pattern.empty() && !flat.tiled) continue;
    flat.place = place;
    watch->flats_.push_back(std::move(flat));
  }
  return watch;
}

std::string Watch::Signature() const {
  std::string text;
  for (const Flat& flat : flats_)
    text += fmt::format("{} {} {} {} {} {}\n", flat.place, Hash(flat.head), Hash(flat.tail),
                        Hash(flat.pattern), flat.tiled, flat.whole_bytes);
  return text;
}

std::vector<size_t> Watch::places() const {
  std::vector<size_t> places(flats_.size());
  std::ranges::transform(flats_, places.begin(), &Flat::place);
  return places;
}

std::chrono::microseconds Watch::cost() const {
  int64_t us = 0;
  for (const Flat& flat : flats_)
    us += (flat.on_gpu ? kGpuLookUs : kHostLookUs) + (flat.whole_bytes / kBytesPerUs);
  return std::chrono::microseconds(us);
}

void Watch::Begin(double gain_us) {
  loss_us_ = std::max(static_cast<double>(cost().count()) - gain_us, 0.0);
}

bool Watch::is_tired() const { return static_cast<double>(looks_) * loss_us_ > kMostLostUs; }

StatusOr<bool> Watch::Look(std::span<const Argument> tensors, Stream stream,
                           const std::function<Status(std::span<double>)>& agree) {
  if (outdated_ || IsCaptured(stream)) return false;
  ++looks_;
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

StatusOr<Watch::Flat> Watch::Describe(const Argument& tensor, Stream stream) {
  const kernels::Buffer& buffer = tensor.buffer;
  HONE_ASSIGN_OR_RETURN(const std::string sample, Glimpse(buffer, stream));
  const FlatEnds ends = FlatEndsOf(sample, tensor);
  const size_t shortest =
      buffer.on_gpu ? std::min(kShortestGpuPadding * tensor.element_bytes, sample.size()) : 0;
  Flat flat{.head = ends.head < shortest ? "" : sample.substr(0, ends.head),
            .tail = ends.tail < shortest ? "" : sample.substr(sample.size() - ends.tail),
            .on_gpu = buffer.on_gpu};
  if (ends.tail < sample.size()) {
    const bool is_long = !buffer.on_gpu || shortest == kShortestGpuPadding * tensor.element_bytes;
    if (is_long && IsPattern(sample, tensor)) flat.pattern = sample;
    HONE_ASSIGN_OR_RETURN(flat.tiled, IsTiled(tensor, stream));
  } else if (std::ssize(sample) < buffer.bytes) {
    HONE_ASSIGN_OR_RETURN(const bool has_one_value, HasOneValue(tensor, stream));
    if (has_one_value) flat.whole_bytes = buffer.bytes;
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
  if (!flat.pattern.empty() && flat.pattern != sample &&
      !(is_lenient() && IsPattern(sample, tensor)))
    return false;
  if (flat.tiled) return IsTiled(tensor, stream);
  return flat.whole_bytes > 0 ? HasOneValue(tensor, stream) : true;
}

bool Watch::is_lenient() const { return earlier_watches_ >= kStrictWatches; }

}  // namespace hone::internal
