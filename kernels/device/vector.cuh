// Loads and stores in global memory.
#pragma once

#include "kernels/device/prelude.cuh"

namespace hone::kernels {

template <int kBytes>
struct alignas(kBytes < 4 ? 4 : kBytes) Vector {
  static constexpr int kWords = (kBytes + 3) / 4;
  u32 words[kWords];
};

// With an `if`, the compiler would branch around the store and all that leads up to it, and one
// store's operands could not be fetched while another's are.
template <typename T>
__forceinline__ void StoreIf(bool wanted, void* address, const T& value) {
  if constexpr (sizeof(T) == 16) {
    const u32* const w = value.words;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
            u32{wanted}),
        "l"(address), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b64 [%1], %2; }" ::"r"(u32{wanted}),
        "l"(address), "l"(BitCast<u64>(value)));
  } else {
    u32 bits;
    if constexpr (sizeof(T) == 2) {
      bits = BitCast<u16>(value);
    } else {
      bits = BitCast<u32>(value);
    }
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b%3 [%1], %2; }" ::"r"(u32{wanted}),
        "l"(address), "r"(bits), "n"(8 * sizeof(T)));
  }
}

// Likewise a load, of 4 or 8 bytes. It gives zeros if it is not wanted.
template <typename T>
__forceinline__ T LoadIf(bool wanted, const void* address) {
  Vector<sizeof(T)> data{};
  u32* const w = data.words;
  if constexpr (sizeof(T) == 8) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.v2.b32 {%0, %1}, [%3]; }"
                 : "+r"(w[0]), "+r"(w[1])
                 : "r"(u32{wanted}), "l"(address));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global.b32 %0, [%2]; }"
                 : "+r"(w[0])
                 : "r"(u32{wanted}), "l"(address));
  }
  return BitCast<T>(data);
}

// A load that is under way, of up to kBytes at a multiple of kGrain bytes.
//
// If the grain is finer than the vector, it reads the two aligned vectors around the data, and
// shifts. Each that it reads holds a byte of the data, so it touches no other page. kOnce has L1
// drop the data first.
template <int kBytes, int kGrain, bool kOnce = false>
class Fetch {
 public:
  Fetch() = default;

  // Only the first `bytes` are wanted, a multiple of kGrain that may be negative or too large.
  __forceinline__ Fetch(const char* address, int bytes) : bytes_(bytes) {
    if constexpr (!kWhole) shift_ = reinterpret_cast<u64>(address) % sizeof(Aligned);
    low_ = Load(address - shift_, bytes > 0);
    if constexpr (!kWhole)
      high_ = Load(address - shift_ + sizeof(Aligned),
                   shift_ + min(bytes, kBytes) > int{sizeof(Aligned)});
  }

  // Waits for the data. What was not wanted is zero.
  __forceinline__ Vector<kBytes> Take() const { return kWhole ? low_ : Shifted(); }

 private:
  using Aligned = Vector<kBytes>;
  static constexpr int kWords = Aligned::kWords;
  static constexpr bool kWhole = kGrain >= kBytes && kBytes == sizeof(Aligned);

  __forceinline__ Vector<kBytes> Shifted() const {
    u32 words[2 * kWords];
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) words[i] = (i < kWords ? low_ : high_).words[i % kWords];
#pragma unroll
    for (int step = kWords / 2; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < kWords + step; ++i)
        words[i] = shift_ & 4 * step ? words[i + step] : words[i];
    }
    Vector<kBytes> data;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const u32 wanted = __funnelshift_lc(~0u, 0, 8 * max(min(bytes_, kBytes) - 4 * i, 0));
      data.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift_) & wanted;
    }
    return data;
  }

  // For data that is read once, L2 is also told to fetch whole bursts of memory.
  static __forceinline__ Aligned Load(const char* address, bool wanted) {
    Aligned data{};
    u32* const w = data.words;
    if (!wanted) return data;
    if constexpr (kWords == 1) {
      asm volatile("ld.global.b32 %0, [%1];" : "=r"(w[0]) : "l"(address));
    } else if constexpr (kWords == 2) {
      asm volatile("ld.global.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
    } else if constexpr (kOnce && kWhole) {
      asm volatile("ld.global.L1::evict_first.L2::256B.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                   : "l"(address));
    } else {
      asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                   : "l"(address));
    }
    return data;
  }

  Aligned low_, high_;
  int shift_ = 0;
  int bytes_;
};

}  // namespace hone::kernels
