// The sizes of refine.cu's buffers, for the host that plans it and the kernel.
#pragma once

namespace hone::kernels::knn {

inline constexpr int kSharedKeys = 4096;  // The most that a block keeps in shared memory.

// Each sort of the candidates makes room for at least as many as it keeps.
constexpr int RoomForKeys(int kept) { return kept < 512 ? 1024 : 2 * kept; }

// The first selection works in the same room.
constexpr int SharedKeysFor(int kept, int threads) {
  const int room = RoomForKeys(kept) <= kSharedKeys ? RoomForKeys(kept) : 0;
  return room > 4 * threads ? room : 4 * threads;
}

}  // namespace hone::kernels::knn
