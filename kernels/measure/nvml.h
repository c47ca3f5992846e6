// NVML, loaded at run time. Not every toolkit has nvml.h, so the little that is needed is declared
// here. Nothing in it changes a card's settings.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace hone::kernels {

// Each function returns zero for success.
struct Nvml {
  struct Utilization {
    unsigned gpu, memory;
  };
  struct Memory {
    unsigned long long total, free, used;
  };
  static constexpr unsigned long long kSlowdowns =
      0x8 | 0x20 | 0x40 | 0x80;  // Hardware, heat, heat, brake.
  static constexpr int kExclusiveProcess = 3;
  static constexpr int kInsufficientSize = 7;

  // Loads the library the first time. Thread-safe.
  static StatusOr<Nvml> For(const std::string& uuid);

  // The UUID of each MIG instance, and of each card that has none. Empty without the library.
  static std::vector<std::string> ListIds();

  void* card;
  int (*utilization)(void* card, Utilization*);
  int (*memory)(void* card, Memory*);
  int (*throttle_reasons)(void* card, unsigned long long*);
  int (*compute_mode)(void* card, int*);
  int (*millijoules)(void* card, unsigned long long*);
  int (*processes)(void* card, unsigned* count, void* infos);  // May be null.
  int (*find)(const char* uuid, void** card);
};

}  // namespace hone::kernels
