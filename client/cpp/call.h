#pragma once

#include <absl/types/span.h>

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

// A problem in a form that is quick to build and to look up: it never allocates.
//
//   Call("matmul").Input(v1::DTYPE_BF16, {m, k}).Input(v1::DTYPE_BF16, {k, n}, {1, k})
class Call {
 public:
  using Sizes = absl::Span<const int64_t>;
  static constexpr size_t kMaxWords = 256;

  explicit Call(std::string_view operation) {
    Text(Part::kOperation, operation);
  }  // NOLINT: see words_.
  explicit Call(const v1::Problem& problem);

  // Only the words in use are copied: all 2 KB would take a third of a look-up's time.
  Call(const Call& other) { *this = other; }  // NOLINT: see words_.
  Call& operator=(const Call& other) {
    std::memmove(words_.data(), other.words_.data(), other.size_ * sizeof(int64_t));
    size_ = other.size_;
    overflowed_ = other.overflowed_;
    return *this;
  }

  // As the fields of v1::Tensor: no strides mean row-major, and no alignment means 256 bytes.
  Call& Input(v1::DType dtype, Sizes shape, Sizes strides = {}, int alignment = 0) {
    return Tensor(Part::kInput, dtype, shape, strides, alignment);
  }
  Call& Output(v1::DType dtype, Sizes shape, Sizes strides = {}, int alignment = 0) {
    return Tensor(Part::kOutput, dtype, shape, strides, alignment);
  }
  // Also for the numerics, as in Attribute("precision", "mixed").
  Call& Attribute(std::string_view name, std::string_view value) {
    return Text(Part::kName, name).Text(Part::kValue, value);
  }
  Call& Deterministic() { return Attribute("deterministic", "true"); }

  // Fails if more was added than a call can hold, or the numerics are misspelled.
  StatusOr<v1::Problem> ToProblem() const;

  // Equal for calls that were built alike. Empty if more was added than a call can hold.
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()),
            overflowed_ ? 0 : size_ * sizeof(int64_t)};
  }

 private:
  enum class Part : uint8_t { kOperation, kInput, kOutput, kName, kValue };

  // One word, before each part's own.
  struct Header {
    Part part;
    uint8_t dtype = 0;
    uint8_t rank = 0;
    uint8_t strides = 0;
    int32_t number = 0;  // A tensor's alignment, or a text's length.
  };

  // Returns where the part's `words` go, or null.
  int64_t* Append(const Header& header, size_t words) {
    overflowed_ = overflowed_ || words >= kMaxWords - size_;
    if (overflowed_) return nullptr;
    words_[size_] = std::bit_cast<int64_t>(header);
    return words_.data() + std::exchange(size_, size_ + 1 + words) + 1;
  }

  Call& Tensor(Part part, v1::DType dtype, Sizes shape, Sizes strides, int alignment) {
    const Header header{part, static_cast<uint8_t>(dtype), static_cast<uint8_t>(shape.size()),
                        static_cast<uint8_t>(strides.size()), alignment};
    if (int64_t* to = Append(header, shape.size() + strides.size())) {
      for (const int64_t size : shape) *to++ = size;
      for (const int64_t stride : strides) *to++ = stride;
    }
    return *this;
  }

  Call& Text(Part part, std::string_view text) {
    const size_t words = (text.size() + 7) / 8;
    if (int64_t* const to =
            Append({.part = part, .number = static_cast<int32_t>(text.size())}, words);
        to != nullptr && words > 0) {
      to[words - 1] = 0;
      std::memcpy(to, text.data(), text.size());
    }
    return *this;
  }

  std::array<int64_t, kMaxWords>
      words_;  // Only the first size_ are ever read, so it is not cleared.
  size_t size_ = 0;
  bool overflowed_ = false;
};

}  // namespace hone
