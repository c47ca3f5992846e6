#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#include "base/numbers.h"
#include "kernels/measure/cpu_peak.h"
#include "kernels/measure/device.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

double MicrosecondsOf(const auto& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

void OnEveryThread(const auto& work) {
  tbb::parallel_for(
      0, tbb::this_task_arena::max_concurrency(), [&](int) { work(); }, tbb::static_partitioner());
}

// How much of a sweep's count SweepPart takes at each of its steps.
int64_t StrideOf(const Sweep& sweep) {
  switch (sweep.kind) {
    case Sweep::kFill:
    case Sweep::kFindChanged:
      return int64_t{sizeof(Chunk)} / ElementBytes(static_cast<v1::DType>(sweep.dtype));
    case Sweep::kFindWritten:
    case Sweep::kDigest: return sizeof(Chunk);
    default: return 1;
  }
}

// Whether a comparison would find nothing from `first` on, and change nothing. Nearly all are so,
// and a loop with no branches shows it five times as quickly. It is false where it cannot tell.
bool IsPlainlyClose(const Sweep& sweep, int64_t first) {
  if (sweep.kind != Sweep::kCompare || sweep.poisons || sweep.rank != 1 || sweep.strides[0] != 1 ||
      sweep.allowances != nullptr || !IsElement(sweep.dtype))
    return false;
  return WithElement(sweep.dtype, [&]<typename Element>(Element) {
    const auto* const actual = static_cast<const Element*>(sweep.data);
    const auto* const expected = static_cast<const double*>(sweep.expected);
    bool close = true;
    for (int64_t i = first; i < sweep.count; ++i) {
      const double difference = std::abs(static_cast<double>(Widen(actual[i])) - expected[i]);
      close &= difference - sweep.relative * std::abs(expected[i]) <= sweep.absolute;
    }
    return close;
  });
}

// Threads take runs of steps, where a GPU's take turns.
Findings SweepOnAllThreads(const Sweep& sweep) {
  constexpr size_t kLongestRun = 1 << 16;
  using Steps = tbb::blocked_range<int64_t>;
  const int64_t stride = StrideOf(sweep);
  const auto add = [](Findings sum, const Findings& more) {
    sum.Merge(more);
    sum.magnitudes += more.magnitudes;
    sum.digest_low += more.digest_low;
    sum.digest_high += more.digest_high;
    return sum;
  };
  const auto run = [&](const Steps& steps, const Findings& earlier) {
    Sweep part = sweep;
    part.count = std::min<int64_t>(sweep.count, steps.end() * stride);
    if (IsPlainlyClose(part, steps.begin())) return earlier;
    return add(earlier, SweepPart(part, steps.begin(), 1));
  };
  return tbb::parallel_deterministic_reduce(Steps(0, CeilDiv(sweep.count, stride), kLongestRun),
                                            Findings{}, run, add);
}

class CpuInstruments final : public Instruments {
 public:
  Status Fill(const Sweep& sweep) override {
    SweepOnAllThreads(sweep);
    return OkStatus();
  }

  StatusOr<std::vector<Findings>> Run(std::span<const Sweep> sweeps) override {
    std::vector<Findings> findings;
    for (const Sweep& sweep : sweeps) findings.push_back(SweepOnAllThreads(sweep));
    return findings;
  }

  StatusOr<std::vector<double>> Time(std::span<const Launch> launches, bool warm,
                                     const Launch& reset) override {
    std::vector<double> times;
    Status status;
    for (const Launch& launch : launches) {
      status.Update(reset());
      if (warm) {
        status.Update(launch());
        status.Update(reset());
      } else {
        OnEveryThread([&] { ReadBallast(); });  // Each core has an L2 of its own.
      }
      times.push_back(MicrosecondsOf([&] { status.Update(launch()); }));
    }
    HONE_RETURN_IF_ERROR(status);
    return times;
  }

  // Some other program always wants a CPU, so only the interleaving guards against them.
  StatusOr<bool> Contended() override { return false; }

  // One thread's best, times the threads: an upper bound even while other programs take some.
  StatusOr<v1::Ceilings> Survey(const std::string&) override {
    double operations = 0;
    double arithmetic_us = INFINITY;
    double reading_us = INFINITY;
    for (int attempt = 0; attempt < 8; ++attempt) {
      arithmetic_us =
          std::min(arithmetic_us, MicrosecondsOf([&] { operations = SpinArithmetic(); }));
      reading_us = std::min(reading_us, MicrosecondsOf([&] { ReadBallast(); }));
    }
    const int threads = tbb::this_task_arena::max_concurrency();
    const double rate = threads * operations / arithmetic_us * 1e6;
    v1::Ceilings ceilings;
    ceilings.mutable_operations_per_second()->insert(
        {{"f16", rate}, {"bf16", rate}, {"f32", rate}, {"f64", rate / 2}});
    ceilings.set_bytes_per_second(threads * static_cast<double>(flush_.size()) / reading_us * 1e6);
    ceilings.set_cache_bytes(threads * std::ssize(flush_) / 2);
    return ceilings;
  }

 private:
  void ReadBallast() const {
    const volatile char* const bytes = flush_.data();
    for (size_t i = 0; i < flush_.size(); i += 64) static_cast<void>(char{bytes[i]});
  }

  std::vector<char> flush_ =
      std::vector<char>(2 * std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 1L << 20), 1);
};

class Cpu final : public Device {
 public:
  Status Set(void* to, unsigned char value, int64_t bytes) override {
    std::memset(to, value, bytes);
    return OkStatus();
  }

  Status QueueCopy(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return OkStatus();
  }

  Status Wait() override { return OkStatus(); }
  Stream stream() const override { return nullptr; }
  StatusOr<std::unique_ptr<Device>> NewSibling() const override { return OpenCpu(); }

  StatusOr<std::unique_ptr<Instruments>> NewInstruments(const std::string&) override {
    return std::make_unique<CpuInstruments>();
  }

 private:
  // Linux grants more than it has and kills later, so it is asked first.
  StatusOr<int64_t> FreeBytes() const override {
    std::ifstream meminfo("/proc/meminfo");
    for (std::string word; meminfo >> word;) {
      if (int64_t kib = 0; word == "MemAvailable:" && meminfo >> kib) return kib * 1024;
    }
    return INT64_MAX;
  }

  StatusOr<std::shared_ptr<char>> Claim(int64_t bytes, MemoryKind) override {
    void* const memory = std::aligned_alloc(kMaxAlignment, RoundUp(bytes + 1, kMaxAlignment));
    if (memory == nullptr)
      return Error(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
    std::memset(memory, 0, bytes);  // So that FreeBytes counts the pages.
    return std::shared_ptr<char>(static_cast<char*>(memory), std::free);
  }
};

}  // namespace

std::unique_ptr<Device> OpenCpu() { return std::make_unique<Cpu>(); }

}  // namespace hone::kernels
