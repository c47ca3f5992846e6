// What a client needs to measure functions of its own, on the host or on a stream.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "hone/v1/problem.pb.h"
#include "kernels/launch/step.h"

namespace hone::kernels {

// Elements that lie side by side. It owns nothing.
struct Buffer {
  void* data = nullptr;
  int64_t bytes = 0;
  v1::DType dtype = v1::DTYPE_UNSPECIFIED;  // With none, its elements are bytes.
  bool on_gpu = false;
};

// Elements are close if they are equal, both NaN, or less than absolute + relative |expected|
// apart.
struct Closeness {
  double relative = 0;
  double absolute = 0;
};

struct Differences {
  uint64_t faults = 0;    // Elements that are not close.
  double worst = 0;       // The largest of their differences that is a number.
  double magnitudes = 0;  // The sum of |expected|, without infinities and what stands in for them.
};

// Takes buffers of one size and type, in the host's memory.
Differences CompareOnHost(const Buffer& actual, const Buffer& expected, const Closeness& closeness);

// Used by one thread. Each call has finished its work when it returns.
class Gauges {
 public:
  virtual ~Gauges() = default;

  // Null unless the GPU has that much to spare.
  virtual std::shared_ptr<char> AllocateOnGpu(int64_t bytes) = 0;

  virtual Status Copy(void* to, const void* from, int64_t bytes) = 0;

  // Takes buffers of one size and type.
  virtual StatusOr<Differences> Compare(const Buffer& actual, const Buffer& expected,
                                        const Closeness& closeness) = 0;

  // One sample in microseconds; on a stream, of the device's time. With `cold`, L2 is flushed
  // first.
  virtual StatusOr<double> TimeUs(const std::function<void()>& run, bool cold) = 0;

  // False if there was no memory with which to flush L2.
  virtual bool can_flush() const = 0;

  // An error means that the process can no longer use the device.
  virtual Status Wait() = 0;
};

std::unique_ptr<Gauges> NewHostGauges();

// Makes gauges for streams, in the calling thread's CUDA context, and keeps what they can share.
// Thread-safe.
class StreamGaugeMaker {
 public:
  using Allocator = std::function<std::shared_ptr<char>(int64_t bytes)>;  // Null if it cannot.

  // They leave `reserve_bytes` of the GPU's memory free.
  StatusOr<std::unique_ptr<Gauges>> Make(Stream stream, int64_t reserve_bytes);

  // They have a framework's memory. Freeing the driver's waits for all of the device's streams, and
  // one of those may be waiting for another process.
  StatusOr<std::unique_ptr<Gauges>> Make(Stream stream, const Allocator& allocate);

 private:
  struct Stock;

  // `copies` is for what could also go to the host.
  StatusOr<std::unique_ptr<Gauges>> Make(Stream stream, const Allocator& allocate,
                                         Allocator copies);

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Stock>> stocks_;  // By context. Guarded by mutex_.
};

}  // namespace hone::kernels
