// What `taskset`, `nice`, `ulimit` and `umask` impose on a process, and its children inherit.
#pragma once

#include <array>
#include <cstdint>

namespace hone {

// Undoes as much of it as Linux allows. Call it before any thread starts.
void LiftLimits();

// The rest, which takes a privilege to undo.
struct HardLimits {
  static constexpr int64_t kNone = INT64_MAX;

  static HardLimits OfThisProcess();

  // Whether these allow anything that the others do not.
  bool AreLooserThan(const HardLimits& others) const;
  bool operator==(const HardLimits&) const = default;

  // Address space, data, a file's size, CPU time and priority. More is looser.
  std::array<int64_t, 5> most = {kNone, kNone, kNone, kNone, kNone};
};

}  // namespace hone
