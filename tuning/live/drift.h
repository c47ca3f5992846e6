#pragma once

#include <vector>

namespace hone {

// Tells when live times have stayed well above their own earlier level. It never looks at a tune's
// times, which were taken with other caches, clocks and neighbours. Not thread-safe.
class Drift {
 public:
  static constexpr int kBlock = 16;    // Samples that are judged together.
  static constexpr int kPatience = 4;  // Slow blocks in a row, before any back-off.

  // Returns whether this sample completes the evidence, of which each earlier alarm doubles what is
  // needed. A slow block counts once, or once for each doubling of its times. The new level is then
  // the one to stay at.
  bool Add(double duration_us, int earlier_alarms);

 private:
  std::vector<double> block_;
  double level_us_ = 0;  // Zero until it is known.
  int slow_ = 0;         // Blocks in a row, like the next.
  int quick_ = 0;
  int evidence_ = 0;  // What the slow ones count for.
};

}  // namespace hone
