// A card and a machine that the daemon shares with others.
#include <future>

#include "base/files.h"
#include "tests/gpu/cuda.h"
#include "tests/support/gpu.h"
#include "tests/support/matmul.h"

namespace hone::test {
namespace {

// Keeps the GPU busy from this process for as long as it lives.
std::jthread Load() {
  return std::jthread([context = CurrentContext(),
                       memory = std::make_shared<Memory>(1 << 30)](const std::stop_token& stop) {
    while (UseContext(context).ok() && !stop.stop_requested()) {
      for (int i = 0; i < 50; ++i)
        Cuda().cuMemsetD8Async(std::bit_cast<CUdeviceptr>(memory->get()), i, 1 << 30, nullptr);
      Cuda().cuStreamSynchronize(nullptr);
    }
  });
}

bool SomeCompilerIsPaused() {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc"), [](const auto& process) {
    return ReadFile(process.path() / "stat").value_or("").find("(honed-worker) T") !=
           std::string::npos;
  });
}

TEST_CASE("A tune beside another process's work is provisional until the card is free",
          "[gpu][alone]") {
  const v1::DeviceKind kind = NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  CHECK_FALSE(Value(daemon.Tune("matmul m=512 n=512 k=512 dtype=f16", kind)).provisional());
  const std::string problem = "matmul m=1024 n=512 k=512 dtype=f16";
  {
    const std::jthread load = Load();
    CHECK(Value(daemon.Tune(problem, kind)).provisional());
  }
  CHECK(Eventually([&] { return !daemon.Explain(problem, kind).verdict().provisional(); }));
  CHECK(daemon.Stats().retunes() >= 1);
}

TEST_CASE("Ceilings bound the winner and warm data has a key of its own", "[gpu][alone]") {
  const v1::DeviceKind kind = NeedGpu();
  Daemon daemon({"tuning.level=minimal"});
  const std::string problem = "matmul m=16 n=2048 k=4096 dtype=bf16 layout=nt";
  const v1::Answer cold = Value(daemon.Tune(problem, kind));
  const double limit_us = daemon.Explain(problem, kind).verdict().limit_us();
  CHECK(limit_us > Value(daemon->ListDevices()).devices(0).ceilings().launch_us());
  CHECK(limit_us < cold.time_us());
  v1::TuneRequest warm = RequestOf(problem, kind);
  warm.mutable_query()->set_timing_mode(v1::TIMING_MODE_WARM);
  CHECK(Value(daemon->Tune(warm)).key() != cold.key());

  daemon.Restart({"tuning.compiler_options=-lineinfo"});
  CHECK(daemon.Explain(problem, kind).why_missed() == Containing{"options: none, now -lineinfo"});
  REQUIRE_OK(daemon.Tune(problem, kind));
  CHECK(daemon.Stats().compiles() > 0);
}

TEST_CASE("A tune leaves the reserve free", "[gpu][alone]") {
  const v1::DeviceKind kind = NeedGpu();
  size_t free = 0;
  size_t total = 0;
  REQUIRE_CUDA(cuMemGetInfo, &free, &total);
  const Daemon daemon(
      {"tuning.level=minimal", fmt::format("tuning.memory_reserve_mib={}", (free >> 20) - 2048)});
  REQUIRE_OK(daemon.Tune("matmul m=512 n=512 k=512 dtype=f16", kind));
  CHECK_ERROR(daemon.Tune("matmul m=32768 n=32768 k=64 dtype=f16", kind), kResourceExhausted,
              "are left for others");
}

TEST_CASE("Compilers pause while a candidate runs on the CPU", "[gpu][alone]") {
  const v1::DeviceKind kind = NeedGpu();
  Daemon daemon;
  auto compiling = std::async([&] { return daemon.Tune("twice n=8 candidates=slow,huge", kind); });
  Gate gate(daemon);
  REQUIRE_OK(daemon.Resolve(gate.problem(), v1::ON_MISS_BACKGROUND));
  CHECK(Eventually(SomeCompilerIsPaused));
  gate.Open();
  CHECK(Eventually([&] { return daemon.Stats().verdicts() == 1 && !SomeCompilerIsPaused(); }));
  daemon.Stop();
  compiling.wait();
}

Call LinearCall(int64_t m) {
  return Call("matmul").Input(v1::DTYPE_BF16, {m, 64}).Input(v1::DTYPE_BF16, {64, 64}, {1, 64});
}

TEST_CASE("A prepared range is tuned once a bucket and needs no daemon afterwards",
          "[gpu][alone]") {
  NeedGpu();
  Daemon daemon;
  const auto client = Value(Client::Connect(daemon.config()));
  const ResolveOptions own{.vendor_libraries = false};
  REQUIRE_OK(client->Prepare(1, 4096, LinearCall, own));
  CHECK(daemon.Stats().tunes() == 13);
  daemon.Stop();

  // Each row of a product depends only on its own row of A, so one expected result serves every m.
  const Matmul whole(MakeTensor(v1::DTYPE_BF16, {4096, 64}),
                     MakeTensor(v1::DTYPE_BF16, {64, 64}, {1, 64}),
                     MakeTensor(v1::DTYPE_BF16, {4096, 64}));
  const Memory a(whole.inputs()[0]);
  const Memory b(whole.inputs()[1]);
  const Memory c(std::ssize(whole.inputs()[0]));
  const auto rows_of = [&](int64_t m) {
    c.Poison();
    REQUIRE_OK(Value(client->TryResolve(LinearCall(m), own))
                   ->Launch(std::array{a.get(), b.get(), c.get()}, nullptr, nullptr));
    return c.Read();
  };
  std::string expected = rows_of(4096);
  REQUIRE(whole.CountWrong(expected) == 0);
  for (int64_t m = 4095; m > 0; --m) {
    expected.replace(m * 128, 128, 128, '\xff');
    REQUIRE((rows_of(m) == expected));
  }
}

TEST_CASE("A resolve that never blocks gives nothing and then the default and then the winner",
          "[gpu]") {
  NeedGpu();
  Daemon daemon({"tuning.level=minimal", "tuning.background_share=1"});
  const auto client = Value(Client::Connect(daemon.config()));
  const auto source_is = [&](v1::Source source) {
    const StatusOr<PlanPtr> plan = client->TryResolve(LinearCall(100));
    return plan.ok() && (*plan)->answer().source() == source;
  };
  CHECK_ERROR(client->TryResolve(LinearCall(100)), kNotFound, "being fetched");
  CHECK(Eventually([&] { return source_is(v1::SOURCE_DEFAULT); }));
  CHECK(Eventually([&] { return source_is(v1::SOURCE_CACHE); }));
  daemon.Stop();
  CHECK(Eventually(
      [&] { return absl::IsUnavailable(client->TryResolve(LinearCall(500)).status()); }));
  CHECK(source_is(v1::SOURCE_CACHE));
}

}  // namespace
}  // namespace hone::test
