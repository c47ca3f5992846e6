// The hot path: a client resolves a plan and launches it on its own memory and streams.
#include "client/cpp/tunable/tunable.h"
#include "tests/gpu/cuda.h"
#include "tests/support/gpu.h"
#include "tests/support/matmul.h"

namespace hone::test {
namespace {

constexpr ResolveOptions kOwnKernels{.vendor_libraries = false};

Matmul Linear(int64_t m, int64_t n, int64_t k, v1::DType dtype = v1::DTYPE_BF16) {
  return {MakeTensor(dtype, {m, k}), MakeTensor(dtype, {k, n}, {1, k}), MakeTensor(dtype, {m, n})};
}

// A product's tensors on the GPU, with the alignments that it states.
struct OnGpu {
  explicit OnGpu(const Matmul& matmul)
      : a(matmul.inputs()[0], matmul.problem().inputs(0).alignment() % kMaxAlignment),
        b(matmul.inputs()[1], matmul.problem().inputs(1).alignment() % kMaxAlignment),
        c(SpanBytes(matmul.problem().outputs(0))) {}

  Status Launch(const Plan& plan, CUstream stream = nullptr) const {
    return plan.Launch(std::array{a.get(), b.get(), c.get()}, workspace.get(), stream);
  }

  Memory a, b, c;
  Memory workspace{32 << 20};
};

TEST_CASE("A resolved plan gives the exact product in every type and layout", "[gpu]") {
  NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  const auto client = Value(Client::Connect(daemon.config()));
  v1::Tensor misaligned = MakeTensor(v1::DTYPE_BF16, {128, 64});
  misaligned.set_alignment(4);
  for (const Matmul& matmul :
       {Linear(200, 264, 136), Linear(1, 129, 72, v1::DTYPE_F16),
        Linear(127, 129, 131, v1::DTYPE_F32), Linear(9, 8, 7, v1::DTYPE_F64), Linear(3, 5, 0),
        Matmul(MakeTensor(v1::DTYPE_F16, {72, 80}, {1, 88}), MakeTensor(v1::DTYPE_F16, {80, 96}),
               MakeTensor(v1::DTYPE_F16, {72, 96}, {1, 72})),
        Matmul(MakeTensor(v1::DTYPE_F32, {30, 20}, {60, 3}),
               MakeTensor(v1::DTYPE_F32, {20, 10}, {0, 1}), MakeTensor(v1::DTYPE_F32, {30, 10})),
        Matmul(misaligned, MakeTensor(v1::DTYPE_BF16, {64, 64}),
               MakeTensor(v1::DTYPE_BF16, {128, 64}))}) {
    for (const ResolveOptions& options : {ResolveOptions(), kOwnKernels}) {
      const auto plan = Value(client->Resolve(matmul.problem(), options));
      INFO(plan->answer().label() << " by " << plan->answer().strategy().name());
      const OnGpu tensors(matmul);
      REQUIRE_OK(tensors.Launch(*plan));
      CHECK(matmul.CountWrong(tensors.c.Read()) == 0);
    }
    CHECK(matmul.CountWrong(
              Value(client->Execute(matmul.problem(), matmul.inputs())).outputs.at(0)) == 0);
  }
}

TEST_CASE("A client keeps a bounded number of plans and they outlive the daemon", "[gpu]") {
  NeedGpu();
  Daemon daemon({"tuning.level=minimal"});
  const auto client = Value(Client::Connect(daemon.config(), 1));
  const Matmul first = Linear(64, 64, 64);
  const Matmul second = Linear(64, 64, 128);
  const auto evicted = Value(client->Resolve(first.problem(), kOwnKernels));
  const auto kept = Value(client->Resolve(second.problem(), kOwnKernels));
  daemon.Stop();

  CHECK(Value(client->Resolve(second.problem(), kOwnKernels)) == kept);
  CHECK_ERROR(client->Resolve(first.problem(), kOwnKernels), kUnavailable, "no daemon");
  const OnGpu tensors(first);
  REQUIRE_OK(tensors.Launch(*evicted));
  CHECK(first.CountWrong(tensors.c.Read()) == 0);

  daemon.Start();
  CHECK(Value(client->Resolve(first.problem(), kOwnKernels))->answer().source() ==
        v1::SOURCE_CACHE);
  CHECK(daemon.Stats().compiles() == 0);
}

TEST_CASE("A launch is refused if its memory is not what the plan is for", "[gpu]") {
  NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  const auto plan = Value(Value(Client::Connect(daemon.config()))
                              ->Resolve(Linear(64, 64, 64).problem(), {.max_workspace_bytes = 0}));
  CHECK(plan->workspace_bytes() == 0);
  const Memory aligned(8192);
  const Memory shifted(8192, 4);
  CHECK_ERROR(
      plan->Launch(std::array{aligned.get(), shifted.get(), aligned.get()}, nullptr, nullptr),
      kInvalidArgument, "tensor 2 is aligned to 4 bytes");
  CHECK_ERROR(plan->Launch(std::array{aligned.get()}, nullptr, nullptr), kInvalidArgument,
              "takes 3 tensors");
}

TEST_CASE("A cold key is captured into a graph that replays after its client has gone", "[gpu]") {
  NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  // Our kernel for the first; for f32 the vendor's library wins by far.
  const bool own = GENERATE(true, false);
  const Matmul matmul = own ? Linear(128, 128, 256) : Linear(256, 256, 2048, v1::DTYPE_F32);
  const OnGpu tensors(matmul);
  const auto stream = NewStream();

  REQUIRE_CUDA(cuStreamBeginCapture, stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  {
    const auto client = Value(Client::Connect(daemon.config(), 1));
    REQUIRE_OK(tensors.Launch(*Value(client->Resolve(matmul.problem(), {.vendor_libraries = !own})),
                              stream.get()));
    REQUIRE_OK(client->Resolve(Linear(8, 8, 7).problem(), kOwnKernels));  // Evicts it.
  }
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  REQUIRE_CUDA(cuStreamEndCapture, stream.get(), &graph);
  REQUIRE_CUDA(cuGraphInstantiateWithFlags, &replay, graph, 0);
  for (int i = 0; i < 2; ++i) {
    tensors.c.Poison();
    REQUIRE_CUDA(cuGraphLaunch, replay, stream.get());
    CHECK(matmul.CountWrong(tensors.c.Read()) == 0);
  }
  REQUIRE_CUDA(cuGraphExecDestroy, replay);
  REQUIRE_CUDA(cuGraphDestroy, graph);
}

TEST_CASE("A client names its card by UUID and never runs another version's algorithm", "[gpu]") {
  const v1::DeviceKind kind = NeedGpu();
  const Daemon daemon;
  v1::ResolveRequest request;
  *request.mutable_query() = QueryOf("matmul m=512 n=512 k=4096 dtype=f32", kind);
  request.mutable_query()->mutable_device()->set_index(99);  // A UUID overrides any ordinal.
  request.mutable_query()->mutable_device()->set_uuid(Value(CurrentGpu()));
  (*request.mutable_query()
        ->mutable_constraints()
        ->mutable_libraries()
        ->mutable_versions())["cublaslt"] = "1.2.3";
  v1::Answer answer = Value(daemon->Resolve(request));
  REQUIRE(answer.plan().steps(0).has_cublaslt());
  CHECK(answer.plan().steps(0).cublaslt().suggestion() == 0);

  answer.mutable_plan()->mutable_steps(0)->mutable_cublaslt()->set_version("1.2.3");
  CHECK_ERROR(Loader().Load(answer.plan(), {}), kUnimplemented, "the plan is for cuBLASLt 1.2.3");

  request.mutable_query()->mutable_device()->set_uuid("GPU-00000000-0000-0000-0000-000000000000");
  CHECK_ERROR(daemon->Resolve(request), kFailedPrecondition, "does not see GPU-0000");
}

TEST_CASE("C++ functions on the GPU are timed and compared there and write once", "[gpu]") {
  NeedGpu();
  const Daemon daemon;
  std::string warned;
  Autotuner tuner(daemon.config(), Connection::Open(daemon.config()),
                  [&](const std::string& warning) { warned = warning; });
  const auto fill = [](size_t skipped, int times) {
    return Pure([=](GpuSpan<char> x, CUstream stream) {
      for (int i = 0; i < times; ++i)
        Cuda().cuMemsetD8Async(std::bit_cast<CUdeviceptr>(x.data), 1, x.size - skipped, stream);
    });
  };
  auto ones = MakeTunable<void(GpuSpan<char>, CUstream)>(
      "ones", [](auto x, auto) { return x.size; }, &tuner);
  ones.Add("thrice", fill(0, 3)).Add("short", fill(1, 1)).Add("once", fill(0, 1));

  const std::string zeros(16 << 20, '\0');
  const Memory memory(zeros);
  const GpuSpan<char> x{static_cast<char*>(memory.get()), zeros.size()};
  const auto stream = NewStream();
  CHECK(Value(ones.Choose(x, stream.get()))->strategy.name() == "once");
  CHECK((memory.Read() == zeros));
  REQUIRE_OK(ones(x, stream.get()));
  CHECK((memory.Read() == std::string(zeros.size(), '\1')));

  const auto copy = [](size_t bytes, int times) {
    return Pure([=](GpuSpan<char> to, GpuSpan<const char> from, CUstream stream) {
      for (int i = 0; i < times; ++i)
        Cuda().cuMemcpyAsync(std::bit_cast<CUdeviceptr>(to.data),
                             std::bit_cast<CUdeviceptr>(from.data), bytes, stream);
    });
  };
  auto move = MakeTunable<void(GpuSpan<char>, GpuSpan<const char>, CUstream)>(
      "move", [](auto to, auto, auto) { return to.size; }, &tuner);
  move.Add("whole", copy(x.size, 3)).Add("short", copy(x.size - 1, 1));
  std::string padded = zeros;
  padded.front() = 7;
  for (const char* const winner : {"short", "whole"}) {
    const Memory to(zeros);
    const Memory from(padded);
    CHECK(Value(move.Choose({static_cast<char*>(to.get()), x.size},
                            {static_cast<const char*>(from.get()), x.size}, stream.get()))
              ->strategy.name() == winner);
    padded.back() = 7;
  }

  static unsigned char steps = 0;
  auto step = MakeTunable<void(GpuSpan<char>, CUstream)>("step", [](auto...) { return 0; }, &tuner);
  step.Add("count", {{"way", {0, 1}}}, [](Parameters, GpuSpan<char> to, CUstream on) {
    Cuda().cuMemsetD8Async(std::bit_cast<CUdeviceptr>(to.data), ++steps, to.size, on);
  });
  for (const char expected : {'\1', '\2'}) {
    REQUIRE_OK(step(x, stream.get()));
    CHECK((memory.Read() == std::string(zeros.size(), expected)));
  }

  static CUdeviceptr digits = 0;
  const Memory shifted("abcd");
  digits = std::bit_cast<CUdeviceptr>(shifted.get());
  auto shift = MakeTunable<void(CUstream)>("shift", [](auto) { return 0; }, &tuner);
  shift.Add("copy", {{"way", {0, 1}}}, [](Parameters, CUstream on) {
    for (int i = 0; i < 3; ++i) Cuda().cuMemcpyAsync(digits + i, digits + i + 1, 1, on);
  });
  REQUIRE_OK(shift(stream.get()));
  CHECK(shifted.Read() == "bcdd");
  CHECK(warned == Containing{"cannot watch a program that uses CUDA"});

  CHECK(internal::ReachesOut([x] { return x.data; }));
  CHECK(!internal::ReachesOut(
      [bytes = size_t{8} << 30] { return bytes; }));  // The driver reserves it.
}

}  // namespace
}  // namespace hone::test
