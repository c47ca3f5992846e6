#include "kernels/measure/gpu_instruments.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <atomic>

#include "base/numbers.h"
#include "kernels/launch/kernel.h"
#include "kernels/measure/peak.h"

namespace hone::kernels {
namespace {

class GpuInstruments final : public Instruments {
 public:
  explicit GpuInstruments(Device& gpu) : gpu_(gpu), stream_(static_cast<CUstream>(gpu.stream())) {}

  Status Load(const std::string& image) {
    HONE_ASSIGN_OR_RETURN(module_, Module::Load(image));
    HONE_ASSIGN_OR_RETURN(sweep_, module_->Function("hone_sweep"));
    HONE_ASSIGN_OR_RETURN(flush_, module_->Function("hone_flush"));
    HONE_ASSIGN_OR_RETURN(watch_, module_->Function("hone_watch"));
    HONE_ASSIGN_OR_RETURN(gate_, module_->Function("hone_gate"));

    HONE_ASSIGN_OR_RETURN(processors_, AttributeOfGpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    HONE_ASSIGN_OR_RETURN(const int l2_bytes, AttributeOfGpu(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
    zeros_bytes_ = 2 * i64{l2_bytes};  // Replacement is not strictly least recently used.
    HONE_ASSIGN_OR_RETURN(zeros_, gpu_.Allocate(zeros_bytes_));
    HONE_ASSIGN_OR_RETURN(findings_, gpu_.Allocate(kMostSweeps * sizeof(Findings)));

    HONE_ASSIGN_OR_RETURN(open_, NewFlag());
    return gpu_.Set(zeros_.get(), 0, zeros_bytes_);
  }

  Status Fill(const Sweep& sweep) override { return QueueSweep(sweep, findings_.get()); }

  StatusOr<std::vector<Findings>> Run(std::span<const Sweep> sweeps) override {
    if (sweeps.size() > kMostSweeps) return BadInput("the problem has too many tensors to check");
    std::vector<Findings> findings(sweeps.size());
    const auto bytes = static_cast<i64>(std::span(findings).size_bytes());
    HONE_RETURN_IF_ERROR(gpu_.Set(findings_.get(), 0, bytes));
    for (size_t i = 0; i < sweeps.size(); ++i)
      HONE_RETURN_IF_ERROR(QueueSweep(sweeps[i], findings_.get() + i * sizeof(Findings)));
    HONE_RETURN_IF_ERROR(gpu_.Copy(findings.data(), findings_.get(), bytes));
    return findings;
  }

  StatusOr<std::vector<double>> Time(std::span<const Launch> launches, bool warm,
                                     const Launch& reset) override {
    while (events_.size() < 2 * launches.size()) {
      HONE_ASSIGN_OR_RETURN(CudaEvent event, NewEvent());
      events_.push_back(std::move(event));
    }
    HONE_RETURN_IF_ERROR(QueueBehindGate(launches, warm, reset));
    HONE_RETURN_IF_ERROR(gpu_.Wait());

    std::vector<double> times;
    for (size_t i = 0; i < launches.size(); ++i) {
      float milliseconds = 0;
      HONE_CUDA(elapsed_ms, &milliseconds, events_[2 * i].get(), events_[2 * i + 1].get());
      times.push_back(milliseconds * 1e3);
    }
    return times;
  }

  // A busy rival gets every other slice of about 2 ms.
  StatusOr<bool> Contended() override {
    constexpr u64 kNanoseconds = 5'000'000;
    u64 lost = 0;
    HONE_RETURN_IF_ERROR(Queue(watch_, 1, 1, stream_, kNanoseconds, findings_.get()));
    HONE_RETURN_IF_ERROR(gpu_.Copy(&lost, findings_.get(), sizeof lost));
    return lost > kNanoseconds / 10;
  }

  StatusOr<v1::Ceilings> Survey(const std::string& image) override {
    v1::Ceilings ceilings;
    ceilings.set_cache_bytes(zeros_bytes_ / 2);
    HONE_ASSIGN_OR_RETURN(const double launch_us, FastestUs([&] {
                            return Queue(flush_, 1, 1, stream_, zeros_.get(), i64{0});
                          }));
    ceilings.set_launch_us(launch_us);
    const auto rate_of = [&](double work, const Launch& launch) -> StatusOr<double> {
      HONE_ASSIGN_OR_RETURN(const double time_us, FastestUs(launch));
      return work / (time_us - launch_us) * 1e6;
    };

    const i64 bytes = 4 * zeros_bytes_;  // Long enough for the start and the end not to matter.
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<char> far, gpu_.Allocate(bytes));
    HONE_RETURN_IF_ERROR(gpu_.Set(far.get(), 0, bytes));
    HONE_ASSIGN_OR_RETURN(const double bandwidth, rate_of(static_cast<double>(bytes),
                                                          [&] { return Read(far.get(), bytes); }));
    ceilings.set_bytes_per_second(bandwidth);

    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Module> peaks, Module::Load(image));
    const auto peak = [&](CUfunction kernel, int blocks, int steps, double per_thread) {
      return rate_of(per_thread * kPeakThreads * blocks * steps, [=, this] {
        return Queue(kernel, blocks, kPeakThreads, stream_, findings_.get(), steps);
      });
    };
    auto& rates = *ceilings.mutable_operations_per_second();
    HONE_ASSIGN_OR_RETURN(CUfunction fma, peaks->Function("hone_peak_f32"));
    HONE_ASSIGN_OR_RETURN(rates["f32"], peak(fma, 2 * processors_, 8192, 2 * kPeakChains));
    if (const StatusOr<CUfunction> wgmma = peaks->Function("hone_peak_wgmma"); wgmma.ok()) {
      HONE_ASSIGN_OR_RETURN(const double rate,
                            peak(*wgmma, processors_, 512, 2.0 * 64 * 64 * kPeakColumns / 128));
      rates.insert({{"f16", rate}, {"bf16", rate}});
    }
    return ceilings;
  }

 private:
  static constexpr size_t kMostSweeps = 512;  // Four for each slot that a plan can have.

  Status QueueSweep(const Sweep& sweep, char* findings) {
    if (sweep.count == 0) return OkStatus();
    const auto blocks =
        static_cast<int>(std::min<i64>(CeilDiv(sweep.count, 256), i64{processors_} * 8));
    return Queue(sweep_, blocks, 256, stream_, sweep, findings);
  }

  Status Read(char* zeros, i64 bytes) {
    return Queue(flush_, processors_ * 8, 256, stream_, zeros, bytes / 16);
  }

  // Samples this short escape time slicing, so the best of a few is the undisturbed time.
  StatusOr<double> FastestUs(const Launch& launch) {
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times,
                          Time(std::vector(5, launch), false, OkStatus));
    return std::ranges::min(times);
  }

  Status QueueBehindGate(std::span<const Launch> launches, bool warm, const Launch& reset) {
    const std::atomic_ref<int> open(*open_);
    open = 0;
    const absl::Cleanup release = [&] { open = 1; };
    HONE_RETURN_IF_ERROR(Queue(gate_, 1, 1, stream_, open_.get()));
    for (size_t i = 0; i < launches.size(); ++i) {
      HONE_RETURN_IF_ERROR(reset());
      HONE_RETURN_IF_ERROR(warm ? launches[i]() : Read(zeros_.get(), zeros_bytes_));
      if (warm) HONE_RETURN_IF_ERROR(reset());
      HONE_CUDA(cuEventRecord, events_[2 * i].get(), stream_);
      HONE_RETURN_IF_ERROR(launches[i]());
      HONE_CUDA(cuEventRecord, events_[2 * i + 1].get(), stream_);
    }
    return OkStatus();
  }

  Device& gpu_;
  CUstream stream_;
  int processors_ = 0;
  std::shared_ptr<Module> module_;
  CUfunction sweep_ = nullptr;
  CUfunction flush_ = nullptr;
  CUfunction watch_ = nullptr;
  CUfunction gate_ = nullptr;
  std::shared_ptr<char> zeros_;
  i64 zeros_bytes_ = 0;
  std::shared_ptr<char> findings_;
  HostFlag open_;  // What the gate kernel watches.
  std::vector<CudaEvent> events_;
};

}  // namespace

StatusOr<std::unique_ptr<Instruments>> NewGpuInstruments(Device& gpu, const std::string& image) {
  auto instruments = std::make_unique<GpuInstruments>(gpu);
  HONE_RETURN_IF_ERROR(instruments->Load(image));
  return instruments;
}

}  // namespace hone::kernels
