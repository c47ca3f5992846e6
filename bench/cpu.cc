// Tunes each f32 product of a workload for the CPU, then times the winner beside OpenBLAS.
// Prints one JSON object a line. docs/benchmarks.md has the method.
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/shared_library.h"
#include "bench/scratch_daemon.h"
#include "client/formats/text_file.h"
#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::bench {
namespace {

template <typename T>
using Gemm = void(int order, int a_form, int b_form, int m, int n, int k, T alpha, const T* a,
                  int a_pitch, const T* b, int b_pitch, T beta, T* c, int c_pitch);

struct OpenBlas {
  Gemm<float>* sgemm = nullptr;
  Gemm<double>* dgemm = nullptr;
  void (*set_threads)(int) = nullptr;
  const char* (*configuration)() = nullptr;
};

StatusOr<OpenBlas> LoadOpenBlas(const char* path) {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({path}));
  const auto bind = [&](const std::string& name, auto*& function) {
    const Status renamed = library.Bind(("scipy_" + name).c_str(), function);  // PyPI's build.
    return renamed.ok() ? renamed : library.Bind(name.c_str(), function);
  };
  OpenBlas blas;
  HONE_RETURN_IF_ERROR(bind("cblas_sgemm", blas.sgemm));
  HONE_RETURN_IF_ERROR(bind("cblas_dgemm", blas.dgemm));
  HONE_RETURN_IF_ERROR(bind("openblas_set_num_threads", blas.set_threads));
  HONE_RETURN_IF_ERROR(bind("openblas_get_config", blas.configuration));
  return blas;
}

// Takes two dense matrices.
template <typename T>
void Multiply(Gemm<T>* gemm, const v1::Problem& problem, const T* a, const T* b, T* c) {
  constexpr int kRowMajor = 101;
  constexpr int kPlain = 111;
  constexpr int kTransposed = 112;
  const bool plain_a = problem.inputs(0).strides(1) == 1;
  const bool plain_b = problem.inputs(1).strides(1) == 1;
  const auto m = static_cast<int>(problem.inputs(0).shape(0));
  const auto k = static_cast<int>(problem.inputs(0).shape(1));
  const auto n = static_cast<int>(problem.inputs(1).shape(1));
  gemm(kRowMajor, plain_a ? kPlain : kTransposed, plain_b ? kPlain : kTransposed, m, n, k, 1, a,
       plain_a ? k : m, b, plain_b ? n : k, 0, c, n);
}

class RandomFloats {
 public:
  explicit RandomFloats(int64_t bytes) : memory_((bytes + kMaxAlignment) / sizeof(float)) {
    std::minstd_rand random(std::random_device{}());
    for (float& value : memory_) value = std::uniform_real_distribution<float>(-1, 1)(random);
    const size_t skipped = -reinterpret_cast<uintptr_t>(memory_.data()) % kMaxAlignment;
    values_ = std::span(memory_).subspan(skipped / sizeof(float), bytes / sizeof(float));
  }

  float* data() const { return values_.data(); }
  std::vector<double> Widened() const { return {values_.begin(), values_.end()}; }

 private:
  std::vector<float> memory_;
  std::span<float> values_;
};

double RelativeError(const std::vector<double>& actual, const std::vector<double>& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

// Both libraries' threads spin for a while after a call. So the rivals take turns of many calls,
// with a pause between them, and neither has to share the cores with the other.
std::array<double, 2> MedianSeconds(const std::array<std::function<void()>, 2>& rivals) {
  constexpr int kTurns = 12;
  constexpr Seconds kTurn{0.15};
  std::array<std::vector<double>, 2> samples;
  for (int turn = 0; turn < 2 * kTurns; ++turn) {
    std::this_thread::sleep_for(kTurn);
    rivals.at(turn % 2)();
    for (const Clock::time_point first = Clock::now(); Clock::now() - first < kTurn;) {
      const Clock::time_point start = Clock::now();
      rivals.at(turn % 2)();
      samples.at(turn % 2).push_back(Seconds(Clock::now() - start).count());
    }
  }
  for (std::vector<double>& times : samples) std::ranges::sort(times);
  return {samples[0][samples[0].size() / 2], samples[1][samples[1].size() / 2]};
}

// Returns our speed over the peer's.
StatusOr<double> Measure(const Connection& daemon, const OpenBlas& blas, const WorkloadLine& line) {
  v1::TuneRequest request;
  *request.mutable_query() = daemon.QueryFor(line.problem);
  request.mutable_query()->mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
  request.mutable_query()->set_timing_mode(v1::TIMING_MODE_WARM);
  const Clock::time_point start = Clock::now();
  HONE_ASSIGN_OR_RETURN(const v1::Answer answer, daemon.Tune(request));
  const Seconds tuning = Clock::now() - start;
  const v1::Problem& problem = answer.problem();
  const v1::Tensor& output = problem.outputs(0);
  if (output.dtype() != v1::DTYPE_F32 || output.shape_size() != 2 || SpanBytes(output) == 0 ||
      SpanBytes(problem.inputs(0)) == 0)
    return BadInput("{}: only single f32 products that are not empty are measured", line.origin);

  HONE_ASSIGN_OR_RETURN(
      const kernels::Launcher launcher,
      kernels::Loader({.functions = kernels::BuiltinFamilies().AllHostFunctions()})
          .Load(answer.plan(), {}));
  const RandomFloats a(SpanBytes(problem.inputs(0)));
  const RandomFloats b(SpanBytes(problem.inputs(1)));
  const RandomFloats ours(SpanBytes(output));
  const RandomFloats theirs(SpanBytes(output));
  const RandomFloats workspace(launcher.workspace_bytes());
  const std::array<void*, 3> tensors = {a.data(), b.data(), ours.data()};
  Status status;
  const auto [tuned_s, peer_s] =
      MedianSeconds({[&] { status.Update(launcher.Launch(tensors, workspace.data(), nullptr)); },
                     [&] { Multiply(blas.sgemm, problem, a.data(), b.data(), theirs.data()); }});
  HONE_RETURN_IF_ERROR(status);

  std::vector<double> expected(ElementCount(output));
  Multiply(blas.dgemm, problem, a.Widened().data(), b.Widened().data(), expected.data());
  const double error = RelativeError(ours.Widened(), expected);
  const auto k = static_cast<double>(problem.inputs(0).shape(1));
  const bool right = error <= 2 * std::sqrt(k) * UnitRoundoff(v1::DTYPE_F32);
  const auto rounded = [](double value) { return std::round(value * 100) / 100; };
  fmt::print("{}\n", nlohmann::ordered_json({{"problem", answer.label()},
                                             {"tuned_us", rounded(tuned_s * 1e6)},
                                             {"peer_us", rounded(peer_s * 1e6)},
                                             {"tune_s", rounded(tuning.count())},
                                             {"error", error},
                                             {"right", right},
                                             {"device", answer.device()},
                                             {"strategy", StrategyText(answer.strategy())}})
                         .dump());
  if (!right) return Error(Code::kDataLoss, "{}: the result is wrong", line.origin);
  return peer_s / tuned_s;
}

Status MeasureAll(const Connection& daemon, const char* library, const char* file) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  HONE_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text, file));
  if (lines.empty()) return BadInput("{} holds no problem", file);
  HONE_ASSIGN_OR_RETURN(const OpenBlas blas, LoadOpenBlas(library));
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse machine, daemon.ListDevices());
  const int threads = machine.devices().rbegin()->environment().processors();
  blas.set_threads(threads);
  double logarithms = 0;
  for (const WorkloadLine& line : lines) {
    HONE_ASSIGN_OR_RETURN(const double speed, Measure(daemon, blas, line));
    logarithms += std::log(speed);
  }
  fmt::print(stderr, "speed over that of {} with {} threads, geometric mean: {:.3f}\n",
             blas.configuration(), threads,
             std::exp(logarithms / static_cast<double>(lines.size())));
  return OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int count, char** arguments) {
  if (count != 3) {
    fmt::print(stderr, "usage: cpu_bench LIBOPENBLAS.so WORKLOAD\n");
    return 2;
  }
  return hone::bench::WithScratchDaemon([&](const hone::Config&, hone::Client& client) {
    return hone::bench::MeasureAll(client.connection(), arguments[1], arguments[2]);
  });
}
