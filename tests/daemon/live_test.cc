// What the daemon makes of real calls.
#include <future>

#include "base/files.h"
#include "base/process.h"
#include "client/cpp/client.h"
#include "tests/support/daemon.h"
#include "tests/support/matmul.h"

namespace hone::test {
namespace {

v1::ObserveRequest Seen(const v1::Query& query, const v1::Strategy& strategy, int64_t calls,
                        const std::vector<double>& samples_us) {
  v1::ObserveRequest request;
  v1::Observation& observation = *request.add_observations();
  *observation.mutable_query() = query;
  *observation.mutable_strategy() = strategy;
  observation.set_calls(calls);
  for (const double us : samples_us) observation.add_samples()->set_duration_us(us);
  return request;
}

bool Rests(const Daemon& daemon) {
  return Eventually([&] { return daemon.Stats().queued() == 0; });
}

TEST_CASE("A profile has a moving average and a bounded history and no invented figure") {
  const Daemon daemon({"tuning.level=minimal", "live.history=3", "live.weight=0.5"});
  const std::string problem = "matmul m=10 n=20 k=30";
  const v1::Strategy winner = Value(daemon.Tune(problem)).strategy();
  REQUIRE_OK(daemon->Observe(Seen(QueryOf(problem), winner, 400, {8, 16, 4, 2})));
  v1::ListProfilesRequest request;
  request.set_history(true);
  const v1::Profile profile = Value(daemon->ListProfiles(request)).at(0);
  CHECK(profile.calls() == 400);
  CHECK(profile.samples() == 4);
  CHECK(profile.average().duration_us() == 5);
  CHECK(!profile.average().has_cpu_utilization());
  CHECK(!profile.average().has_cache_hit_rate());
  REQUIRE(profile.history_size() == 3);
  CHECK(profile.history(2).bytes_per_second() == 4 * (300 + 600 + 200) / 2e-6);

  CHECK_ERROR(daemon->Observe(Seen(QueryOf(problem), winner, 1, {NAN})), kInvalidArgument,
              "impossible");
  CHECK_ERROR(daemon->Observe(Seen(QueryOf(problem), {}, 1, {})), kInvalidArgument,
              "cannot have run");
}

TEST_CASE("A winner that turns slow is replaced after one race unless it is held") {
  const std::string hold = GENERATE("", "pin", "frozen", "job");
  Daemon daemon;
  const std::string problem =
      "twice n=8 candidates=slow,fickle,t1000 file=" + (daemon.folder() / "slowly").string();
  REQUIRE(Value(daemon.Tune(problem)).strategy().name() == "fickle");
  v1::ResolveRequest request;
  *request.mutable_query() = QueryOf(problem);
  v1::Selection selection;
  *selection.mutable_query() = request.query();
  if (hold == "pin") REQUIRE_OK(daemon->Pin(selection));
  if (hold == "frozen") daemon.Restart({"tuning.frozen=true"});
  if (hold == "job") request.mutable_query()->set_job("ranks");
  const std::string input(32, '\0');
  const auto runs = [&](int calls) {
    std::string strategy;
    for (int i = 0; i < calls; ++i)
      strategy = Value(daemon->Execute(request, {{input}})).answer.strategy().name();
    return strategy;
  };
  CHECK(runs(100) == "fickle");

  REQUIRE_OK(WriteFile(daemon.folder() / "slowly", {""}));
  runs(100);
  REQUIRE(Rests(daemon));
  CHECK(runs(1) == (hold.empty() ? "t1000" : "fickle"));
  CHECK((daemon.Stats().retunes() > 0) == (hold.empty() || hold == "job"));
}

TEST_CASE("A winner that holds its race keeps its revision and races ever more rarely") {
  const Daemon daemon;
  const std::string problem = "twice n=8 candidates=slow,quick";
  const v1::Strategy winner = Value(daemon.Tune(problem)).strategy();
  const auto report = [&](double us, int samples) {
    REQUIRE_OK(daemon->Observe(Seen(QueryOf(problem), winner, samples, std::vector(samples, us))));
    REQUIRE(Rests(daemon));
  };
  for (int samples = 0; samples < 100'000; samples += 250) report(100 + samples % 20, 250);
  CHECK(daemon.Stats().retunes() == 0);
  for (int swing = 0; swing < 10; ++swing) {
    report(300, 160);
    report(100, 160);
  }
  CHECK(daemon.Stats().retunes() == 2);
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_FAIL)).revision() == 1);
}

TEST_CASE("A drift that meets a full queue is raced once there is room") {
  const Daemon daemon({"server.max_queued_tunes=1"});
  const std::string problem = "twice n=8 candidates=slow,quick";
  const v1::Strategy winner = Value(daemon.Tune(problem)).strategy();
  const auto report = [&](double us, int samples) {
    REQUIRE_OK(daemon->Observe(Seen(QueryOf(problem), winner, samples, std::vector(samples, us))));
  };
  Gate gate(daemon);
  REQUIRE_OK(daemon.Resolve(gate.problem(), v1::ON_MISS_BACKGROUND));
  report(100, 32);
  report(300, 64);
  report(300, 1);
  gate.Open();
  REQUIRE(Rests(daemon));
  CHECK(daemon.Stats().retunes() == 0);
  for (int i = 0; i < 2; ++i) {
    report(300, 1);
    REQUIRE(Rests(daemon));
    CHECK(daemon.Stats().retunes() == 1);
  }
}

TEST_CASE("A hot problem leaves its bucket and a watcher hears of it") {
  const Daemon daemon({"tuning.level=minimal", "live.hot_calls=50"});
  const v1::Answer tuned = Value(daemon.Tune("matmul m=16 n=16 k=16"));
  const std::string problem = "matmul m=15 n=16 k=16";
  const v1::Answer borrowed = Value(daemon.Resolve(problem, v1::ON_MISS_FAIL));
  REQUIRE(borrowed.source() == v1::SOURCE_BUCKET);

  v1::WatchRequest request;
  request.mutable_known()->insert({{tuned.key(), 0}, {borrowed.key(), 0}});
  std::vector<std::string> heard;
  std::stop_source enough;
  const Status ended = daemon->Watch(
      request,
      [&](const v1::WatchResponse& news) {
        for (const auto& [key, revision] : news.changed()) heard.push_back(key);
        if (heard.size() > 1) {
          enough.request_stop();
          return;
        }
        REQUIRE_OK(daemon->Observe(Seen(QueryOf(problem), borrowed.strategy(), 49, {})));
        CHECK(daemon.Stats().queued() + daemon.Stats().tunes() == 1);
        REQUIRE_OK(daemon->Observe(Seen(QueryOf(problem), borrowed.strategy(), 1, {})));
      },
      enough.get_token());
  CHECK(absl::IsCancelled(ended));
  CHECK(heard == std::vector{tuned.key(), borrowed.key()});
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_FAIL)).source() == v1::SOURCE_CACHE);
}

TEST_CASE("A miss is predicted by a neighbour or else the model or else the rule") {
  const Daemon daemon({"tuning.level=minimal"});
  const auto predict = [&](int m) {
    const v1::Answer answer =
        Value(daemon.Resolve(fmt::format("matmul m={} n=64 k=64", m), v1::ON_MISS_PREDICT));
    CHECK(answer.source() == v1::SOURCE_PREDICTED);
    CHECK((answer.estimated_us() > 0) == (answer.predicted_by() != "rule"));
    return answer.predicted_by();
  };
  CHECK(predict(44) == "rule");
  REQUIRE_OK(daemon.Tune("matmul m=40 n=64 k=64"));
  CHECK(predict(44) == "neighbour");
  CHECK(predict(400) == "model");
  CHECK(daemon.Stats().tunes() == 1);
}

TEST_CASE("A child that is forked beside busy threads finds no lock held") {
  const Daemon daemon;
  const std::unique_ptr<Client> client = Value(Client::Connect(daemon.config()));
  const auto call = [&] {
    client->connection().QueryFor({});
    return client->ExecuteWithTuning("nothing", {{3}},
                                     [](const std::string&) { return OkStatus(); });
  };
  REQUIRE_OK(call());
  const auto keep_busy = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) call().IgnoreError();
  };
  const std::array busy = {std::jthread(keep_busy), std::jthread(keep_busy)};
  for (int forks = 0; forks < 200; ++forks) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(30);
      _exit(call().ok() ? 0 : 1);
    }
    REQUIRE(Reap(child) == 0);
  }
}

TEST_CASE("Large tensors pass through shared memory") {
  const Daemon daemon({"tuning.level=minimal"});
  const auto client = Value(Client::Connect(daemon.config()));
  for (const int64_t k : {16, 4096}) {
    const Matmul matmul(MakeTensor(v1::DTYPE_F32, {20, k}), MakeTensor(v1::DTYPE_F32, {k, 10}),
                        MakeTensor(v1::DTYPE_F32, {20, 10}));
    const Executed executed =
        Value(client->Execute(matmul.problem(), matmul.inputs(), QueryOf("matmul").device()));
    CHECK(executed.shared == (k > 16));
    CHECK(matmul.CountWrong(executed.outputs.at(0)) == 0);
  }
}

TEST_CASE("Work that runs once gets each strategy and settles on the best") {
  const Daemon daemon;
  const auto client = Value(Client::Connect(daemon.config()));
  std::atomic<int> calls = 0;
  const Work work = [&](const std::string& strategy) {
    ++calls;
    usleep(strategy == "quick" ? 100 : 10'000);
    return strategy == "broken" ? absl::DataLossError("it broke") : OkStatus();
  };
  const auto run = [&] {
    int failures = 0;
    for (int i = 0; i < 200; ++i)
      failures +=
          client->ExecuteWithTuning("blur", {{30, 40}}, work, {"slow", "broken", "quick"}).ok() ? 0
                                                                                                : 1;
    return failures;
  };
  auto other = std::async(std::launch::async, run);
  const int failures = run() + other.get();
  CHECK(calls == 400);
  CHECK(failures == 2);
  const v1::Verdict verdict = daemon.Explain("blur size0.1=64").verdict();
  CHECK(verdict.ranking(0).strategy().name() == "quick");
  CHECK_ERROR(client->ExecuteWithTuning("blur", {}, work, {"a", "a"}), kInvalidArgument, "its own");
  CHECK(calls == 400);
}

}  // namespace
}  // namespace hone::test
