// Buckets, jobs, and a daemon that comes and goes.
#include <future>

#include "tests/support/matmul.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

Executed Execute(const Daemon& daemon, const Matmul& matmul) {
  v1::ResolveRequest request;
  *request.mutable_query() = QueryOf("matmul");
  *request.mutable_query()->mutable_problem() = matmul.problem();
  return Value(daemon->Execute(request, matmul.inputs()));
}

v1::Tensor Floats(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides = {},
                  int alignment = 0) {
  v1::Tensor tensor = MakeTensor(v1::DTYPE_F32, shape, strides);
  tensor.set_alignment(alignment);
  return tensor;
}

TEST_CASE("Every m up to 4096 takes 13 tunes and each result is right for its own m") {
  const Daemon daemon;
  for (int64_t m = 1; m <= 4096; ++m) {
    const Matmul matmul(Floats({m, 4}), Floats({4, 4}, {1, 4}), Floats({m, 4}));
    REQUIRE(matmul.CountWrong(Execute(daemon, matmul).outputs.at(0)) == 0);
  }
  CHECK(daemon.Stats().tunes() == 13);
}

TEST_CASE("Callers from one bucket share one tune and get its nearest verdict") {
  const Daemon daemon;
  std::vector<std::future<StatusOr<v1::Answer>>> callers;
  Gate gate(daemon);
  REQUIRE_OK(daemon.Resolve(gate.problem(), v1::ON_MISS_BACKGROUND));
  for (int m = 33; m <= 40; ++m)
    callers.push_back(std::async([&, m] {
      return daemon.Resolve(fmt::format("matmul m={} n=8 k=8", m), v1::ON_MISS_WAIT);
    }));
  CHECK(Eventually([&] { return daemon.Stats().misses() == 9; }));
  gate.Open();
  int from_bucket = 0;
  for (auto& caller : callers)
    from_bucket += Value(caller.get()).source() == v1::SOURCE_BUCKET ? 1 : 0;
  CHECK(from_bucket == 7);
  CHECK(Value(daemon->ListVerdicts("matmul")).size() == 1);

  REQUIRE_OK(daemon.Tune("matmul m=64 n=8 k=8"));
  CHECK(Value(daemon.Resolve("matmul m=60 n=8 k=8", v1::ON_MISS_FAIL)).measured_on() ==
        Containing{"m=64 "});
  CHECK_ERROR(daemon.Resolve("matmul m=65 n=8 k=8", v1::ON_MISS_FAIL), kNotFound, "no answer");
}

TEST_CASE("A pitch stays in the bucket and a view or a shifted pointer gets its own tune") {
  const Daemon daemon({"tuning.level=minimal"});
  const auto source_for = [&](const v1::Tensor& a) {
    const Matmul matmul(a, Floats({32, 32}), Floats({a.shape(0), 32}));
    const Executed executed = Execute(daemon, matmul);
    CHECK(matmul.CountWrong(executed.outputs.at(0)) == 0);
    return executed.answer.source();
  };
  CHECK(source_for(Floats({32, 32})) == v1::SOURCE_TUNED);
  CHECK(source_for(Floats({31, 32}, {48, 1}, 16)) == v1::SOURCE_BUCKET);
  CHECK(source_for(Floats({32, 32}, {1, 32})) == v1::SOURCE_TUNED);
  CHECK(source_for(Floats({32, 32}, {}, 4)) == v1::SOURCE_TUNED);
  CHECK(source_for(Floats({30, 32}, {33, 1})) == v1::SOURCE_BUCKET);
}

TEST_CASE("A job's first verdict holds until its clients have left") {
  const Daemon daemon({"job.linger=50ms"});
  const std::string problem = "twice n=8 candidates=t500,t500b";
  Config config = daemon.config();
  config.job = "ranks";
  std::optional rank = Value(Connection::Open(config));
  REQUIRE_OK(rank->Ping());
  const auto revision_for = [&](const std::string& job) {
    return Value(daemon.Resolve(problem, v1::ON_MISS_WAIT, job)).revision();
  };
  CHECK(revision_for("ranks") == 1);

  v1::TuneRequest retune = RequestOf(problem);
  retune.set_force(true);
  for (int i = 0; i < 3; ++i) {
    auto retuning = std::async([&] { return daemon->Tune(retune); });
    CHECK(revision_for("ranks") == 1);
    REQUIRE_OK(retuning.get());
  }
  // A job with no member ends, which shows that the time for that has passed.
  CHECK(revision_for("others") == 4);
  REQUIRE_OK(daemon->Tune(retune));
  const auto moves_on = [&](const std::string& job) {
    return Eventually([&] {
      std::this_thread::sleep_for(
          std::chrono::milliseconds(200));  // Each request keeps a job alive.
      return revision_for(job) == 5;
    });
  };
  CHECK(moves_on("others"));
  CHECK(revision_for("ranks") == 1);
  rank.reset();
  CHECK(moves_on("ranks"));
}

TEST_CASE("A repeated request gets the same answer until there is a new verdict") {
  const Daemon daemon;
  v1::TuneRequest retune = RequestOf("matmul m=4 n=4 k=4");
  retune.set_force(true);
  for (const int revision : {1, 2}) {
    v1::Answer tuned = Value(daemon->Tune(retune));
    tuned.set_source(v1::SOURCE_CACHE);
    CHECK(tuned.revision() == revision);
    for (int i = 0; i < 2; ++i)
      CHECK(Value(daemon.Resolve("matmul m=4 n=4 k=4", v1::ON_MISS_FAIL)).DebugString() ==
            tuned.DebugString());
  }
  CHECK(daemon.Stats().hits() == 4);
}

TEST_CASE("A job that began on the default moves on to the first verdict") {
  const Daemon daemon;
  const std::string problem = "twice n=8 candidates=slow,quick";
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_BACKGROUND, "job")).strategy().name() == "slow");
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_WAIT)).strategy().name() == "quick");
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_FAIL, "job")).strategy().name() == "quick");
}

TEST_CASE("A client fails with a typed error while the daemon is away and its next call succeeds") {
  Daemon daemon;
  const Connection client = Value(Connection::Open(daemon.config()));
  REQUIRE_OK(client.Ping());
  daemon.Stop(SIGKILL);
  for (int i = 0; i < 20; ++i) CHECK_ERROR(client.Ping(), kUnavailable, "no daemon answers");
  daemon.Start();
  REQUIRE_OK(client.Ping());
}

}  // namespace
}  // namespace hone::test
