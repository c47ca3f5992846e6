// A CPU or a GPU as a worker process uses it: from one thread, with one stream.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/launch/step.h"
#include "kernels/measure/sweep.h"
#include "tuning/family/family.h"

namespace hone::kernels {

inline constexpr std::string_view kCpuId = "cpu";

// An id can end in '#' and more, so that one device stands in for several.
inline std::string HardwareOf(const std::string& id) { return id.substr(0, id.find('#')); }

// Queues one run of a candidate.
using Launch = std::function<Status()>;

// What measuring needs beyond running.
class Instruments {
 public:
  virtual ~Instruments() = default;

  // Queues a sweep of the kind kFill.
  virtual Status Fill(const Sweep& sweep) = 0;

  // Runs the sweeps in order, after all queued work, and gives what each found. It waits for the
  // device once, which beside a busy process costs a time slice.
  virtual StatusOr<std::vector<Findings>> Run(std::span<const Sweep> sweeps) = 0;

  // One sample of each launch, in microseconds of the device's time. Before each, L2 is flushed,
  // or if `warm` the same launch runs once. `reset` precedes every run, and is not timed.
  virtual StatusOr<std::vector<double>> Time(std::span<const Launch> launches, bool warm,
                                             const Launch& reset) = 0;

  // Whether another process is running work on the device. It looks for a few milliseconds.
  virtual StatusOr<bool> Contended() = 0;

  // A GPU needs the compiled image of CeilingsModule().
  virtual StatusOr<v1::Ceilings> Survey(const std::string& image) = 0;
};

struct MemoryRules {
  int64_t limit_bytes = INT64_MAX;  // The most that may be held at once.
  int64_t reserve_bytes = 0;        // What must stay free for other processes.
};

enum class MemoryKind { kPlain, kUnified, kCompressible };  // The CPU has only the first.

class Device {
 public:
  virtual ~Device() = default;

  // Aligned to 256 bytes. Fails with kResourceExhausted, and the reason, if the rules forbid it.
  StatusOr<std::shared_ptr<char>> Allocate(int64_t bytes, MemoryKind kind = MemoryKind::kPlain);
  void set_rules(const MemoryRules& rules) { rules_ = rules; }

  virtual Status Set(void* to, unsigned char value, int64_t bytes) = 0;

  // Either side may be the host's memory. Waits for the copy, and so for all before it.
  Status Copy(void* to, const void* from, int64_t bytes) {
    HONE_RETURN_IF_ERROR(QueueCopy(to, from, bytes));
    return Wait();
  }
  virtual Status QueueCopy(void* to, const void* from, int64_t bytes) = 0;

  // Waits for all queued work, and reports its faults.
  virtual Status Wait() = 0;

  virtual Stream stream() const = 0;  // Null on the CPU.

  // The same device with a stream of its own, for any thread that has this one's CUDA context.
  virtual StatusOr<std::unique_ptr<Device>> NewSibling() const = 0;

  // A GPU needs the compiled image of InstrumentsModule(). The device must outlive the result.
  virtual StatusOr<std::unique_ptr<Instruments>> NewInstruments(const std::string& image) = 0;

 private:
  struct Held {
    int64_t bytes = 0;
    int64_t unified_bytes = 0;  // The card counts these as free until they are touched.
  };

  virtual StatusOr<int64_t> FreeBytes() const = 0;
  virtual StatusOr<std::shared_ptr<char>> Claim(int64_t bytes, MemoryKind kind) = 0;

  MemoryRules rules_;
  std::shared_ptr<Held> held_ = std::make_shared<Held>();  // Allocations may outlive this.
};

std::unique_ptr<Device> OpenCpu();

// Creates a CUDA context, and makes it current.
StatusOr<std::unique_ptr<Device>> OpenGpu(const std::string& uuid);

}  // namespace hone::kernels
