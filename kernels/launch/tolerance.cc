#include "kernels/launch/tolerance.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "kernels/device/element.h"

namespace hone::kernels {
namespace {

std::vector<double> ValuesOf(std::string_view bytes, v1::DType dtype) {
  std::vector<double> values;
  WithElement(dtype, [&]<typename Element>(Element element) {
    for (size_t at = 0; at < bytes.size(); at += sizeof element) {
      std::memcpy(&element, &bytes[at], sizeof element);
      values.push_back(Widen(element));
    }
  });
  return values;
}

}  // namespace

StatusOr<std::string> SampleOf(const Buffer& buffer, const CopyToHost& copy) {
  constexpr int64_t kStretches = 8;
  constexpr int64_t kStretchBytes = 8192;
  std::string sample(std::min(buffer.bytes, kStretches * kStretchBytes), '\0');
  if (std::ssize(sample) == buffer.bytes) {
    if (buffer.bytes > 0) HONE_RETURN_IF_ERROR(copy(sample.data(), buffer.data, buffer.bytes));
    return sample;
  }
  for (int64_t i = 0; i < kStretches; ++i) {
    // Even steps would meet the same columns of every matrix whose sizes are powers of two.
    const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
    const auto at = static_cast<int64_t>(share * static_cast<double>(buffer.bytes - kStretchBytes));
    HONE_RETURN_IF_ERROR(copy(&sample[i * kStretchBytes],
                              static_cast<const char*>(buffer.data) + (at / 16 * 16),
                              kStretchBytes));
  }
  return sample;
}

// A sum's error follows the size of its terms, for which the other sums stand. Entries on which
// both sides agree, as they do on a mask, are no such sums. Of the rest only the small ones count.
double AbsoluteTolerance(std::string_view actual, std::string_view expected, v1::DType dtype,
                         double relative, double mean_magnitude) {
  constexpr double kSpread = 32;  // A normal variable's mean magnitude is 6 times its first decile.
  // Where most entries are mere noise, as in a matrix times its inverse, the few others tell.
  constexpr double kNoise = 0x1p-8;
  constexpr double kSmallestMask = 4096;

  const std::vector<double> got = ValuesOf(actual, dtype);
  const std::vector<double> wanted = ValuesOf(expected, dtype);
  std::vector<double> differing;
  double scale = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double magnitude = std::abs(wanted[i]);
    if (magnitude < kSmallestMask) scale = std::max(scale, kNoise * magnitude);
    if (got[i] != wanted[i] && std::isnormal(magnitude)) differing.push_back(magnitude);
  }
  if (!differing.empty()) {
    const auto decile = differing.begin() + (std::ssize(differing) / 10);
    std::ranges::nth_element(differing, decile);
    scale = std::max(scale, kSpread * *decile);
  }
  return relative * std::min(scale, mean_magnitude);
}

}  // namespace hone::kernels
