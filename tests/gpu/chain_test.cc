// Launches that each read the output of the one before, on two streams at once.
#include <thread>

#include "tests/gpu/cuda.h"
#include "tests/support/gpu.h"
#include "tests/support/matmul.h"
#include "tests/support/rig.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

using LaunchOn = std::function<Status(Buffers, void* workspace, Stream)>;

// x, permuted by a rotation of its columns, again and again.
class Chain {
 public:
  Chain(const std::string& start, int64_t columns)
      : columns_(columns), even_(start), odd_(std::ssize(start)), rotation_(Rotation(columns)) {}

  // Two whole turns, after which x is as it began.
  void Run(const LaunchOn& launch, CUcontext context) {
    status_ = CudaStatus(Cuda().cuCtxSetCurrent(context), "cuCtxSetCurrent");
    std::array tensors = {even_.get(), rotation_.get(), odd_.get()};
    for (int64_t i = 0; i < 2 * columns_; ++i, std::swap(tensors[0], tensors[2]))
      status_.Update(launch(tensors, workspace_.get(), stream_.get()));
  }

  std::string Result() const {
    REQUIRE_OK(status_);
    CHECK(odd_.Read().find("\xff\xff") == std::string::npos);
    return even_.Read();
  }

 private:
  static std::string Rotation(int64_t columns) {
    std::vector<uint16_t> matrix(columns * columns);
    for (int64_t i = 0; i < columns; ++i) matrix[i * columns + (i + 1) % columns] = 0x3f80;  // 1.
    return {reinterpret_cast<const char*>(matrix.data()), matrix.size() * 2};
  }

  int64_t columns_;
  Memory even_, odd_, rotation_;
  Memory workspace_{32 << 20};
  CudaHandle<CUstream, &Driver::cuStreamDestroy> stream_ = NewStream();
  Status status_;
};

Matmul Link(int64_t rows, int64_t columns) {
  return {MakeTensor(v1::DTYPE_BF16, {rows, columns}),
          MakeTensor(v1::DTYPE_BF16, {columns, columns}, {1, columns}),
          MakeTensor(v1::DTYPE_BF16, {rows, columns})};
}

void CheckChains(const Matmul& link, const LaunchOn& launch) {
  const int64_t columns = link.problem().inputs(0).shape(1);
  std::array starts = {std::string(link.inputs()[0]), std::string(link.inputs()[0])};
  std::ranges::rotate(starts[1], starts[1].begin() + 14);
  std::array<Chain, 2> chains = {Chain(starts[0], columns), Chain(starts[1], columns)};
  CUcontext context = nullptr;
  REQUIRE_CUDA(cuCtxGetCurrent, &context);
  {
    const std::jthread one([&] { chains[0].Run(launch, context); });
    const std::jthread other([&] { chains[1].Run(launch, context); });
  }
  CHECK((chains[0].Result() == starts[0]));
  CHECK((chains[1].Result() == starts[1]));
}

TEST_CASE("One plan runs dependent launches on two threads and streams at once", "[gpu]") {
  NeedGpu();
  const Daemon daemon({"tuning.level=minimal"});
  const Matmul link = Link(256, 512);
  const auto plan =
      Value(Value(Client::Connect(daemon.config()))
                ->Resolve(link.problem(), {.vendor_libraries = GENERATE(true, false)}));
  CheckChains(link, [&](Buffers tensors, void* workspace, Stream stream) {
    return plan->Launch(tensors, workspace, stream);
  });
}

TEST_CASE("So does each schedule although its launches overlap", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  const auto check = [&](const Matmul& link, const char* name,
                         std::initializer_list<std::pair<const char*, int64_t>> parameters) {
    v1::Problem problem = link.problem();
    (*problem.mutable_attributes())["only"] = name;
    const ProblemInstance instance = rig.InstanceOf(problem);
    v1::Strategy strategy = instance.MakeSpace()[0];
    if (parameters.size() > 0) {
      strategy = MakeStrategy(v1::STRATEGY_KIND_GPU, name,
                              {{"tile_m", 64},
                               {"tile_n", 32},
                               {"consumers", 1},
                               {"cluster_m", 1},
                               {"cluster_n", 1},
                               {"cluster_k", 1},
                               {"stages", 12},
                               {"group", 8}});
    }
    for (const auto& [parameter, value] : parameters)
      (*strategy.mutable_parameters())[parameter] = value;
    (*strategy.mutable_parameters())["overlap"] = 1;
    INFO(instance.label() << " by " << StrategyText(strategy));
    const Launcher launcher = rig.Load(instance, strategy);
    CheckChains(link, [&](Buffers tensors, void* workspace, Stream stream) {
      return launcher.Launch(tensors, workspace, stream);
    });
  };
  check(Link(16, 1024), "gemv", {});
  check(Link(1024, 1024), "portable", {});
  if (rig.environment().compute_capability() != 90) return;
  check(Link(256, 1024), "hopper", {{"stream_k", 1}});
  check(Link(1024, 1024), "hopper", {{"stream_k", 2}, {"cluster_m", 2}});
  check(Link(256, 1024), "hopper", {{"cluster_k", 3}});
  check(Link(1024, 1024), "hopper", {{"consumers", 2}, {"ping_pong", 1}});
  check(Link(1024, 1023), "hopper", {{"pack", 3}, {"stream_k", 1}});
}

}  // namespace
}  // namespace hone::test
