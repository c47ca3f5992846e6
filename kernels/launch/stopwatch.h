#pragma once

#include <memory>
#include <optional>

#include "kernels/launch/step.h"

namespace hone::kernels {

// Times work on a stream, one interval at a time. Nothing but New allocates, nothing waits, and
// another thread's stream capture survives it all. Not thread-safe.
class Stopwatch {
 public:
  // For the calling thread's CUDA context.
  static StatusOr<std::unique_ptr<Stopwatch>> New();
  virtual ~Stopwatch() = default;

  // False if the last interval has not been taken, or the stream is being captured.
  virtual bool Start(Stream stream) = 0;
  virtual void Stop(Stream stream) = 0;

  // The last interval in microseconds, once: none until the GPU has got that far.
  virtual std::optional<double> Take() = 0;
};

}  // namespace hone::kernels
