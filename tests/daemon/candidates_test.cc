// Candidates that misbehave, on the CPU and on the GPU.
#include <future>

#include "tests/support/daemon.h"
#include "tests/support/gpu.h"

namespace hone::test {
namespace {

constexpr v1::DeviceKind kCpu = v1::DEVICE_KIND_CPU;

void CheckThatOnlyACrashingCandidateFails(v1::DeviceKind kind) {
  Daemon daemon;
  const std::string problem = "twice n=64 candidates=slow,crash,quick";
  auto other_client = std::async([&] { return daemon.Tune("matmul m=8 n=8 k=8", kind); });
  CHECK(Value(daemon.Tune(problem, kind)).strategy().name() == "quick");
  CHECK(daemon.Outcome(problem, "crash", kind) == Containing{"crash: "});
  CHECK(daemon.Outcome(problem, "slow", kind) == Containing{" us"});
  REQUIRE_OK(other_client.get());

  // A deeper tune goes on from the stored trials.
  daemon.Restart();
  v1::TuneRequest deeper;
  *deeper.mutable_query() = QueryOf(problem, kind);
  deeper.mutable_query()->set_level(v1::LEVEL_FULL);
  std::string tried;
  REQUIRE_OK(daemon->Tune(deeper, [&](const v1::Progress& progress) {
    for (const v1::Trial& trial : progress.trials()) tried += trial.strategy().name() + " ";
  }));
  CHECK(tried == Containing{"quick"});
  CHECK(tried.find("crash") == std::string::npos);
}

void CheckThatAHangingCandidateTimesOut(v1::DeviceKind kind) {
  const Daemon daemon({"tuning.trial_timeout=1s"});
  const std::string problem = "twice n=64 candidates=slow,hang,quick";
  CHECK(Value(daemon.Tune(problem, kind)).strategy().name() == "quick");
  CHECK(daemon.Outcome(problem, "hang", kind) == "timeout: it was killed after 1 s");
}

void CheckThatWrongCandidatesLose(v1::DeviceKind kind) {
  const Daemon daemon;
  const std::string problem =
      "twice n=64 candidates=slow,half_work,half_output,overrun,spill,change_input,greedy";
  CHECK(Value(daemon.Tune(problem, kind)).strategy().name() == "slow");
  CHECK(daemon.Outcome(problem, "half_work", kind) ==
        Containing{"differ from the reference, by up to 0.9"});
  CHECK(daemon.Outcome(problem, "half_output", kind) ==
        "wrong: 32 of 64 output elements are unwritten or NaN");
  CHECK(daemon.Outcome(problem, "overrun", kind) == "wrong: it wrote 4 bytes outside its output");
  CHECK(daemon.Outcome(problem, "spill", kind) == "wrong: it wrote 4 bytes outside its workspace");
  CHECK(daemon.Outcome(problem, "change_input", kind) == "wrong: it changed 1 elements of input 1");
  CHECK(daemon.Outcome(problem, "greedy", kind) == Containing{"memory: "});

  CHECK_ERROR(daemon.Tune("twice n=64 candidates=half_work,overrun", kind), kFailedPrecondition,
              "none of the 2 candidates passed");
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("A function that crashes fails alone and is not tried again") {
  CheckThatOnlyACrashingCandidateFails(kCpu);
}
TEST_CASE("A kernel that faults fails alone and is not tried again", "[gpu]") {
  CheckThatOnlyACrashingCandidateFails(NeedGpu());
}

TEST_CASE("A function that outlasts its deadline is killed") {
  CheckThatAHangingCandidateTimesOut(kCpu);
}
TEST_CASE("A kernel that outlasts its deadline is killed", "[gpu]") {
  CheckThatAHangingCandidateTimesOut(NeedGpu());
}

TEST_CASE("Wrong functions lose however fast they are") { CheckThatWrongCandidatesLose(kCpu); }
TEST_CASE("Wrong kernels lose however fast they are", "[gpu]") {
  CheckThatWrongCandidatesLose(NeedGpu());
}

TEST_CASE("A kernel that does not compile in time or at all fails alone", "[gpu]") {
  const v1::DeviceKind kind = NeedGpu();
  const Daemon daemon({"tuning.compile_timeout=3s"});
  const std::string problem = "twice n=64 candidates=slow,broken,huge,quick";
  CHECK(Value(daemon.Tune(problem, kind)).strategy().name() == "quick");
  CHECK(daemon.Outcome(problem, "broken", kind) ==
        Containing{"twice.cu(7): error: static assertion failed"});
  CHECK(daemon.Outcome(problem, "huge", kind) == Containing{"timeout: compiling"});
}

TEST_CASE("A candidate that is killed or late once is tried again before it is blamed") {
  const Daemon daemon({"tuning.trial_timeout=1s"});
  const std::string name = GENERATE("fragile", "tardy");
  const std::filesystem::path marker = daemon.folder() / "marker";
  CHECK(
      Value(daemon.Tune(fmt::format("twice n=8 candidates=slow,{} file={}", name, marker.string())))
          .strategy()
          .name() == name);
  CHECK(std::filesystem::exists(marker));
}

TEST_CASE("A default that fails leaves the best of the rest") {
  const Daemon daemon;
  const v1::Answer answer = Value(daemon.Tune("twice n=64 candidates=crash,slow,quick"));
  CHECK(answer.strategy().name() == "quick");
  CHECK(answer.default_time_us() == 0);
}

TEST_CASE("Determinism has its own verdict and excludes a racy candidate") {
  const Daemon daemon;
  CHECK(Value(daemon.Tune("twice n=64 candidates=slow,racy")).strategy().name() == "racy");
  CHECK(
      Value(daemon.Tune("twice n=64 candidates=slow,racy deterministic=true")).strategy().name() ==
      "slow");
  CHECK(daemon.Stats().verdicts() == 2);
}

TEST_CASE("A worker that is lost in a timing pass is logged and blames nobody") {
  const Daemon daemon;
  const std::string problem =
      fmt::format("twice n=8 candidates=slow,wobbly file={}", (daemon.folder() / "runs").string());
  REQUIRE_OK(daemon.Tune(problem));
  CHECK(daemon.Outcome(problem, "wobbly").ends_with(" us"));
  CHECK(daemon.Log() == Containing{"timing failed, so 2 candidates are checked again"});
}

}  // namespace
}  // namespace hone::test
