#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#include "base/numbers.h"
#include "kernels/measure/device.h"
#include "tuning/tensor.h"

namespace hone {
namespace {

// Linux grants more than it has and kills later, so ask first.
int64_t AvailableBytes() {
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (int64_t kib = 0; word == "MemAvailable:" && meminfo >> kib) return kib * 1024;
  }
  return INT64_MAX;
}

class CpuInstruments final : public Instruments {
 public:
  StatusOr<Findings> Run(const Sweep& sweep) override {
    Findings findings{};
    const auto found = [&](double difference) {
      ++findings.faults;
      if (std::isnan(difference)) {
        ++findings.unwritten;
      } else {
        findings.worst = std::max(findings.worst, std::bit_cast<u64>(difference));
      }
    };
    WithElement(sweep.dtype, [&]<typename Element>(Element) {
      for (i64 index = 0; index < sweep.count; ++index) Visit<Element>(sweep, index, found);
    });
    return findings;
  }

  StatusOr<std::vector<double>> Time(std::span<const Launch> launches) override {
    std::vector<double> times;
    for (const Launch& launch : launches) {
      FlushL2();
      const Clock::time_point start = Clock::now();
      HONE_RETURN_IF_ERROR(launch());
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    }
    return times;
  }

 private:
  // Each core has an L2 of its own, so each thread reads the whole buffer.
  void FlushL2() const {
    const auto read_all = [&](int) {
      const volatile char* const bytes = flush_.data();
      for (size_t i = 0; i < flush_.size(); i += 64) static_cast<void>(char{bytes[i]});
    };
    tbb::parallel_for(0, tbb::this_task_arena::max_concurrency(), read_all,
                      tbb::static_partitioner());
  }

  std::vector<char> flush_ =
      std::vector<char>(2 * std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 1L << 20), 1);
};

class Cpu final : public Device {
 public:
  StatusOr<std::shared_ptr<char>> Allocate(int64_t bytes) override {
    void* const memory = bytes < AvailableBytes()
                             ? std::aligned_alloc(kMaxAlignment, RoundUp(bytes + 1, kMaxAlignment))
                             : nullptr;
    if (memory == nullptr) {
      return Error(Code::kResourceExhausted, "{} bytes of memory are not free", bytes);
    }
    // Claims the pages, so that the next question is answered right.
    std::memset(memory, 0, bytes);
    return std::shared_ptr<char>(static_cast<char*>(memory), std::free);
  }

  Status Set(void* to, unsigned char value, int64_t bytes) override {
    std::memset(to, value, bytes);
    return OkStatus();
  }

  Status Copy(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return OkStatus();
  }

  Status Wait() override { return OkStatus(); }
  Stream stream() const override { return nullptr; }

  StatusOr<std::unique_ptr<Instruments>> NewInstruments(const std::string&) override {
    return std::make_unique<CpuInstruments>();
  }
};

}  // namespace

std::unique_ptr<Device> OpenCpu() { return std::make_unique<Cpu>(); }

}  // namespace hone
