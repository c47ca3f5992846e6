// The shape of the portable main loop, for the host that plans it and the kernel that runs it.
// Every size here is a power of two.
#pragma once

#include "kernels/device/store.h"
#include "kernels/device/tile_order.h"

namespace hone::kernels::portable {

// One operand's tile in shared memory, as lines that run the way they do in global memory.
struct StageLayout {
  u32 lines;
  u32 line_bytes;
  bool swizzled;  // As TMA would, in panels of up to 128 bytes. Otherwise each line is padded.

  constexpr u32 panel_bytes() const { return line_bytes < 128 ? line_bytes : 128; }
  constexpr u32 bytes() const { return lines * (line_bytes + (swizzled ? 0 : 16)); }

  // Either way, the same 16 bytes of eight lines in a row fall into different banks.
  constexpr u32 Offset(u32 line, u32 byte) const {
    if (!swizzled) return line * (line_bytes + 16) + byte;
    const u32 width = panel_bytes();
    return (byte / width * lines + line) * width +
           (byte % width ^ line / (128 / width) % (width / 16) * 16);
  }
};

// Which thread moves which vector of a stage.
enum class Loading {
  kCyclic,    // Each task takes the next run of the stage, and neighbouring threads adjoin.
  kStrided,   // A thread stays in one line and strides along it, so it needs only one address.
  kTilewise,  // A warp has whole tiles of eight lines to itself.
};

// How bytes travel, and what tells that they have arrived.
enum class Transfer {
  kPlain,  // Through registers; a block barrier.
  kAsync,  // cp.async; its groups, and then that barrier.
  kTma,    // The copy engine, from compute capability 9.0; an mbarrier.
};

struct Spot {
  u32 line;
  u32 byte;
};

// How one operand is read. Filling a stage is a job of tasks, each of them one transfer a thread.
struct Reading {
  StageLayout stage;
  Loading loading;
  Transfer transfer;
  u32 vector_bytes;  // What a thread's transfer fills of the stage.
  bool precomputed;  // A job's indices are kept in registers, and not worked out for each stage.
  u32 warps;         // Of the block.

  constexpr u32 line_vectors() const { return stage.line_bytes / vector_bytes; }

  // The others have nothing to transfer.
  constexpr u32 busy_warps() const {
    if (transfer == Transfer::kTma) return 1;
    const u32 enough =
        loading == Loading::kTilewise ? stage.lines / 8 : stage.lines * line_vectors() / 32;
    return enough < warps ? enough : warps;
  }

  constexpr u32 tasks() const {
    if (transfer == Transfer::kTma) return stage.line_bytes / stage.panel_bytes();
    return stage.lines * line_vectors() / (32 * busy_warps());
  }

  // Written as a thread's part plus a task's, which lets the compiler share work between tasks.
  constexpr Spot SpotOf(u32 thread, u32 task) const {
    const u32 threads = 32 * busy_warps();
    if (loading == Loading::kStrided) {
      const u32 mates = threads / stage.lines;
      return {thread / mates, (thread % mates + task * mates) * vector_bytes};
    }
    const bool cyclic = loading == Loading::kCyclic;
    const u32 mine = cyclic ? thread : thread / 32 * 32 * tasks() + thread % 32;
    const u32 ahead = task * (cyclic ? threads : 32);
    return {mine / line_vectors() + ahead / line_vectors(),
            (mine % line_vectors() + ahead % line_vectors()) * vector_bytes};
  }

  // Why this cannot be served, or null. The operand's lines start on multiples of `alignment`
  // bytes, and `converts` says that its elements change type on their way.
  constexpr const char* Refusal(u32 alignment, bool converts) const {
    if (converts && transfer != Transfer::kPlain) return "only plain loads can convert elements";
    if (transfer == Transfer::kTma) {
      if (alignment < 16) return "TMA needs lines that are aligned to 16 bytes";
      return stage.swizzled ? nullptr : "TMA cannot pad a stage's lines";
    }
    if (transfer == Transfer::kAsync && alignment < vector_bytes)
      return "cp.async needs lines that are aligned to its vector";
    if (loading == Loading::kStrided && 32 * busy_warps() < stage.lines)
      return "strided loading needs a thread for each line";
    if (transfer == Transfer::kPlain && tasks() > 16)
      return "a job's plain loads do not fit in registers";
    return tasks() > 32 ? "a job has more than 32 tasks" : nullptr;
  }
};

// What a kernel is compiled for.
struct Geometry {
  u32 tile_m;
  u32 tile_n;
  u32 tile_k;
  u32 warps_m;  // The block's warps form a grid over the tile.
  u32 warps_n;
  u32 stages;
  bool interleaved;  // Tasks run between the multiplies. Otherwise a job runs all at once.

  constexpr u32 warps() const { return warps_m * warps_n; }
  constexpr u32 warp_m() const { return tile_m / warps_m; }
  constexpr u32 warp_n() const { return tile_n / warps_n; }
};

// A reader's stages, and then TMA's barriers. The next reader starts on a swizzle's period.
constexpr u32 ReaderBytes(const Reading& reading, u32 stages) {
  return stages * reading.stage.bytes() + (reading.transfer == Transfer::kTma ? 1024 : 0);
}

}  // namespace hone::kernels::portable
