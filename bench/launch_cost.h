// The client's costs on the hot path.
#pragma once

#include "bench/host_timer.h"
#include "client/cpp/client.h"
#include "kernels/launch/kernel.h"
#include "kernels/measure/device.h"

namespace hone::bench {

// The plan's own kernel through cuLaunchKernelEx, with every argument prepared beforehand.
class BareLaunch {
 public:
  Status Load(const Client& client, const v1::KernelStep& step, void* memory) {
    HONE_ASSIGN_OR_RETURN(const std::string image,
                          client.connection().GetModule(step.module().hash()));
    HONE_ASSIGN_OR_RETURN(module_, kernels::Module::Load(image));
    HONE_ASSIGN_OR_RETURN(function_, module_->Function(step.function()));
    HONE_CUDA(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              static_cast<int>(step.shared_bytes()));
    for (int i = 0; i < step.arguments_size(); ++i) {
      const v1::Argument& argument = step.arguments(i);
      values_[i] = const_cast<char*>(argument.scalar().data());
      if (!argument.has_tensor_map()) continue;
      HONE_RETURN_IF_ERROR(kernels::EncodeTensorMap(argument.tensor_map(), memory, maps_[i]));
      values_[i] = &maps_[i];
    }
    cluster_.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster_.value.clusterDim = {.x = step.cluster_blocks(), .y = 1, .z = 1};
    config_ = {step.grid().x(),
               1,
               1,
               step.block().x(),
               1,
               1,
               step.shared_bytes(),
               nullptr,
               &cluster_,
               step.cluster_blocks() > 1 ? 1U : 0U};
    return OkStatus();
  }

  CUresult operator()(Stream stream) {
    config_.hStream = static_cast<CUstream>(stream);
    return kernels::Cuda().cuLaunchKernelEx(&config_, function_, values_.data(), nullptr);
  }

 private:
  std::array<CUtensorMap, kernels::kMaxArguments> maps_{};
  std::array<void*, kernels::kMaxArguments> values_{};
  std::shared_ptr<kernels::Module> module_;
  CUfunction function_ = nullptr;
  CUlaunchAttribute cluster_{};
  CUlaunchConfig config_{};
};

// A new store's compilers go on for some seconds after its first tunes, on every core.
inline Status WaitForCompilers(const Connection& daemon) {
  for (int64_t before = -1;; std::this_thread::sleep_for(std::chrono::seconds(2))) {
    HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, daemon.GetStats());
    if (std::exchange(before, stats.compiles()) == stats.compiles()) return OkStatus();
  }
}

inline Status MeasureLaunch(Client& client) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> gpus, kernels::ListGpus());
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<kernels::Device> gpu,
                        kernels::OpenGpu(gpus.at(0).id()));
  const auto linear = [](int64_t m) {
    return Call("matmul").Input(v1::DTYPE_BF16, {m, 64}).Input(v1::DTYPE_BF16, {64, 64}, {1, 64});
  };
  constexpr ResolveOptions kOwn{.vendor_libraries = false};
  constexpr int64_t kSizes = 256;
  HONE_RETURN_IF_ERROR(client.Prepare(1, kSizes, linear, kOwn));
  HONE_RETURN_IF_ERROR(WaitForCompilers(client.connection()));
  int64_t failures = 0;
  int64_t m = 0;
  const auto [hit_ns] = MedianNs(200, 10'000, [&] {
    failures += client.Resolve(linear(1 + ++m % kSizes), kOwn).ok() ? 0 : 1;
  });

  // The queue is emptied between turns, so that no launch waits for room in it.
  HONE_ASSIGN_OR_RETURN(const PlanPtr plan, client.Resolve(linear(64), kOwn));
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<char> memory, gpu->Allocate(1 << 20));
  const std::array<void*, 3> tensors = {memory.get(), memory.get() + (1 << 16),
                                        memory.get() + (2 << 16)};
  BareLaunch bare;
  HONE_RETURN_IF_ERROR(bare.Load(client, plan->answer().plan().steps(0).kernel(), memory.get()));
  const auto drain = [&] { failures += gpu->Wait().ok() ? 0 : 1; };
  const auto times_ns = MedianNs(
      200, 50, [&] { failures += bare(gpu->stream()); }, drain,
      [&] { failures += plan->Launch(tensors, nullptr, gpu->stream()).ok() ? 0 : 1; }, drain);
  if (failures > 0) return absl::InternalError("a call failed while it was timed");
  fmt::print(
      R"({{"cache_hit_ns": {:.0f}, "bare_launch_us": {:.2f}, "plan_launch_us": {:.2f}, "strategy": "{}"}})"
      "\n",
      hit_ns, times_ns[0] / 1e3, times_ns[2] / 1e3, plan->answer().strategy().name());
  std::fflush(stdout);
  return OkStatus();
}

}  // namespace hone::bench
