// A buffer as 16-byte chunks, which is the most that a GPU's thread moves at once. For host and
// device code alike.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels {

struct alignas(16) Chunk {
  u64 low, high;

  u8 Byte(int i) const { return static_cast<u8>((i < 8 ? low : high) >> i % 8 * 8); }

  void SetByte(int i, u8 byte) {
    const u64 change = static_cast<u64>(Byte(i) ^ byte) << i % 8 * 8;
    low ^= i < 8 ? change : 0;
    high ^= i < 8 ? 0 : change;
  }
};

// In how many of their elements two chunks differ.
inline int CountUnequal(const Chunk& a, const Chunk& b, int element_bytes) {
  const u64 mask = ~u64{0} >> (64 - 8 * element_bytes);
  int count = 0;
  for (u64 low = a.low ^ b.low, high = a.high ^ b.high; (low | high) != 0;) {
    count += int{(low & mask) != 0} + int{(high & mask) != 0};
    low = low >> 1 >> (8 * element_bytes - 1);  // A shift by 64 would be undefined.
    high = high >> 1 >> (8 * element_bytes - 1);
  }
  return count;
}

// It owns nothing, and touches no byte outside the buffer. A short last chunk goes a byte at a
// time, as does all of a buffer that is not aligned to a chunk.
class Chunks {
 public:
  Chunks(void* data, i64 bytes)
      : data_(static_cast<u8*>(data)),
        bytes_(bytes),
        wide_(reinterpret_cast<u64>(data) % kBytes == 0 ? bytes / kBytes : 0) {}

  i64 count() const { return (bytes_ + kBytes - 1) / kBytes; }

  // Bytes past the buffer's end are those of `padding`.
  Chunk Load(i64 index, Chunk padding) const {
    if (index < wide_) return reinterpret_cast<const Chunk*>(data_)[index];
    return LoadBytes(data_ + index * kBytes, bytes_ - index * kBytes, padding);
  }

  void Store(i64 index, Chunk chunk) const {
    if (index < wide_) {
      reinterpret_cast<Chunk*>(data_)[index] = chunk;
    } else {
      StoreBytes(data_ + index * kBytes, bytes_ - index * kBytes, chunk);
    }
  }

 private:
  static constexpr int kBytes = sizeof(Chunk);

  // A copy of these in every loop would slow a store's first tune, which compiles them.
  __attribute__((noinline)) static Chunk LoadBytes(const u8* from, i64 left, Chunk chunk) {
    for (int i = 0; i < kBytes && i < left; ++i) chunk.SetByte(i, from[i]);
    return chunk;
  }
  __attribute__((noinline)) static void StoreBytes(u8* to, i64 left, Chunk chunk) {
    for (int i = 0; i < kBytes && i < left; ++i) to[i] = chunk.Byte(i);
  }

  u8* data_;
  i64 bytes_;
  i64 wide_;  // So many chunks can be moved whole.
};

}  // namespace hone::kernels
