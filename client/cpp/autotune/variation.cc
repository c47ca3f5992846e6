#include "client/cpp/autotune/variation.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/device/element.h"
#include "kernels/launch/tolerance.h"
#include "tuning/problem/tensor.h"

namespace hone::internal {
namespace {

void MapFloats(std::string& bytes, v1::DType dtype, const auto& map) {
  kernels::WithElement(dtype, [&]<typename Element>(Element element) {
    for (size_t at = 0; at < bytes.size(); at += sizeof element) {
      std::memcpy(&element, &bytes[at], sizeof element);
      kernels::Narrow(static_cast<kernels::Accumulator<Element>>(map(kernels::Widen(element))),
                      element);
      std::memcpy(&bytes[at], &element, sizeof element);
    }
  });
}

void DropSignsOfZeros(std::string& bytes, v1::DType dtype) {
  if (dtype != v1::DTYPE_UNSPECIFIED)
    MapFloats(bytes, dtype, [](double x) { return x == 0 ? 0 : x; });
}

bool IsOne(std::string element, v1::DType dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED)
    return element[0] == 1 && element.find_first_not_of('\0', 1) == std::string::npos;
  MapFloats(element, dtype, [](double x) { return x - 1; });
  return element.find_first_not_of('\0') == std::string::npos;
}

// The place after the last float that is not zero.
int64_t EndOfValues(std::string_view bytes, v1::DType dtype) {
  size_t end = bytes.size();
  kernels::WithElement(dtype, [&]<typename Element>(Element element) {
    for (; end >= sizeof(Element); end -= sizeof(Element)) {
      std::memcpy(&element, &bytes[end - sizeof element], sizeof element);
      if (kernels::Widen(element) != 0) break;
    }
  });
  return static_cast<int64_t>(end);
}

bool Counts(std::span<const double> numbers) {
  const double step = numbers[1] - numbers[0];
  const auto is_even = [&](double one, double next) {
    return std::abs(next - one - step) < std::abs(step) / 100;
  };
  return std::ranges::adjacent_find(numbers, std::not_fn(is_even)) == numbers.end();
}

bool HasOneValueBesideZero(std::vector<double> numbers) {
  std::erase(numbers, 0);
  return std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end();
}

bool IsSparse(const std::vector<double>& numbers) {
  return 2 * std::ranges::count(numbers, 0) >= std::ssize(numbers) &&
         HasOneValueBesideZero(numbers);
}

Status VaryOne(kernels::Gauges& gauges, const Argument& argument, int64_t position,
               const Evidence& evidence) {
  const kernels::Buffer& buffer = argument.buffer;
  HONE_ASSIGN_OR_RETURN(const Variety variety, VarietyOf(gauges, argument));
  const bool writable = argument.role != Argument::Role::kInput;
  const bool is_float = buffer.dtype != v1::DTYPE_UNSPECIFIED;
  const bool is_padded = variety == Variety::kPadded;
  const bool scatters = is_float && IsFlat(variety);
  const bool scales = is_float && (evidence.idle_output || evidence.silent());
  const bool is_mask = argument.element_bytes == 1 && variety != Variety::kMixed;
  // Whole numbers that a kernel writes may be its locks, and it would wait for ever for a set one.
  const bool sets = !is_float && argument.element_bytes > 0 && !(buffer.on_gpu && writable) &&
                    (is_mask || (variety == Variety::kZeros && evidence.worthless()));
  const bool rotates = writable && evidence.silent() && argument.element_bytes > 0;
  if (!scatters && !scales && !sets && !rotates && !is_padded) return OkStatus();

  std::string bytes(buffer.bytes, '\0');
  HONE_RETURN_IF_ERROR(gauges.Copy(bytes.data(), buffer.data, buffer.bytes));
  if (is_padded) std::ranges::rotate(bytes, bytes.begin() + EndOfValues(bytes, buffer.dtype));
  std::mt19937_64 random(position);
  std::uniform_real_distribution<double> share(0.5, 1);
  if (scatters) {
    MapFloats(bytes, buffer.dtype, [&](double x) { return (x == 0 ? 1 : x) * share(random); });
  } else if (scales) {
    MapFloats(bytes, buffer.dtype, [factor = share(random)](double x) { return x * factor; });
  }
  for (size_t at = 0; sets && at < bytes.size(); at += argument.element_bytes)
    bytes[at] = static_cast<char>(at == 0 ? 1 : random() % 2);
  // Each by another distance, or an output would still fit its input.
  if (rotates)
    std::ranges::rotate(bytes, bytes.begin() + (position * argument.element_bytes % buffer.bytes));
  return gauges.Copy(buffer.data, bytes.data(), buffer.bytes);
}

}  // namespace

std::vector<double> NumbersIn(std::string_view bytes, const Argument& argument) {
  std::vector<double> numbers;
  if (argument.buffer.dtype != v1::DTYPE_UNSPECIFIED) {
    std::string floats(bytes);
    MapFloats(floats, argument.buffer.dtype, [&](double x) { return numbers.emplace_back(x); });
    return numbers;
  }
  for (size_t at = 0; at < bytes.size(); at += argument.element_bytes) {
    const size_t width = std::min<size_t>(argument.element_bytes, sizeof(int64_t));
    int64_t number = width > 1 && (bytes[at + width - 1] & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, &bytes[at], width);
    numbers.push_back(static_cast<double>(number));
  }
  return numbers;
}

FlatEnds FlatEndsOf(std::string sample, const Argument& argument) {
  const size_t width = std::max(argument.element_bytes, 1);
  if (sample.size() < width) return {};
  if (sample.size() == width && IsOne(sample, argument.buffer.dtype)) return {.tail = width};
  DropSignsOfZeros(sample, argument.buffer.dtype);
  const auto run = [&](const auto& begin, const auto& end) {
    const auto differs = std::mismatch(std::next(begin, static_cast<ptrdiff_t>(width)), end, begin);
    const size_t bytes = (differs.first - begin) / width * width;
    return bytes > width ? bytes : 0;
  };
  const size_t last_zero = sample.ends_with(std::string(width, '\0')) ? width : 0;
  return {run(sample.begin(), sample.end()),
          std::max(run(sample.rbegin(), sample.rend()), last_zero)};
}

bool IsPattern(std::string_view sample, const Argument& argument) {
  constexpr size_t kCounted = 8;
  const size_t width = argument.element_bytes;
  if (width == 0 || sample.size() < 3 * width) return false;
  if (Counts(NumbersIn(sample.substr(0, kCounted * width), argument))) return true;
  if (argument.buffer.dtype == v1::DTYPE_UNSPECIFIED) return false;
  // Real data shows a third value at once.
  return HasOneValueBesideZero(NumbersIn(sample.substr(0, kCounted * width), argument)) &&
         IsSparse(NumbersIn(sample, argument));
}

StatusOr<Variety> VarietyOf(kernels::Gauges& gauges, const Argument& argument) {
  const size_t width = std::max(argument.element_bytes, 1);
  HONE_ASSIGN_OR_RETURN(
      std::string sample,
      SampleOf(argument.buffer, std::bind_front(&kernels::Gauges::Copy, &gauges)));
  DropSignsOfZeros(sample, argument.buffer.dtype);
  if (sample.find_first_not_of('\0') == std::string::npos) return Variety::kZeros;
  const bool repeats = sample.size() > width && sample.starts_with(sample.substr(width));
  if (repeats) return Variety::kOneValue;
  // Whole numbers may be lengths or indices, which are not safe to move.
  if (argument.buffer.dtype == v1::DTYPE_UNSPECIFIED) return Variety::kMixed;
  std::string last(ElementBytes(argument.buffer.dtype), '\0');
  const char* const end = static_cast<const char*>(argument.buffer.data) + argument.buffer.bytes;
  HONE_RETURN_IF_ERROR(gauges.Copy(last.data(), end - last.size(), std::ssize(last)));
  return EndOfValues(last, argument.buffer.dtype) == 0 ? Variety::kPadded : Variety::kMixed;
}

StatusOr<bool> IsAllZeros(kernels::Gauges& gauges, const kernels::Buffer& buffer) {
  constexpr int64_t kLongestRead = 8 << 20;
  std::string part;
  for (int64_t at = 0; at < buffer.bytes; at += std::ssize(part)) {
    part.resize(std::min({at + 256, kLongestRead, buffer.bytes - at}));
    HONE_RETURN_IF_ERROR(
        gauges.Copy(part.data(), static_cast<const char*>(buffer.data) + at, std::ssize(part)));
    DropSignsOfZeros(part, buffer.dtype);
    if (part.find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

Status Vary(kernels::Gauges& gauges, std::span<const Argument> copies, const Evidence& evidence) {
  int64_t position = 0;
  for (const Argument& copy : copies) {
    if (!copy.is_data() || copy.buffer.bytes == 0) continue;
    HONE_RETURN_IF_ERROR(VaryOne(gauges, copy, ++position, evidence));
  }
  return OkStatus();
}

Status Scatter(kernels::Gauges& gauges, const kernels::Buffer& floats, uint64_t seed) {
  constexpr int64_t kPeriod = 65521;  // A prime, so that no two rows are alike.
  std::string first(std::min(floats.bytes, kPeriod * ElementBytes(floats.dtype)), '\0');
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal(0, 2);
  MapFloats(first, floats.dtype, [&](double) { return normal(random); });
  char* const data = static_cast<char*>(floats.data);
  HONE_RETURN_IF_ERROR(gauges.Copy(data, first.data(), std::ssize(first)));
  for (int64_t done = std::ssize(first); done < floats.bytes; done *= 2)
    HONE_RETURN_IF_ERROR(gauges.Copy(data + done, data, std::min(done, floats.bytes - done)));
  return OkStatus();
}

}  // namespace hone::internal
