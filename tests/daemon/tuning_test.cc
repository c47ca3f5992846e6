// Tunes that are cut short, repeated or disturbed.
#include <future>

#include "base/files.h"
#include "storage/database.h"
#include "tests/support/daemon.h"

namespace hone::test {
namespace {

constexpr const char* kMany = "twice n=8 candidates=t30000 many=500";

TEST_CASE("A budget gives an incomplete verdict and a later tune goes on from it") {
  const Daemon daemon({"tuning.level=full"});
  v1::TuneRequest request = RequestOf(kMany);
  request.set_budget_seconds(2);
  std::set<std::string> screened;
  int screenings = 0;
  const auto note = [&](const v1::Progress& progress) {
    for (const v1::Trial& trial : progress.trials()) {
      if (progress.stage() != v1::STAGE_SCREEN) continue;
      screened.insert(trial.strategy().DebugString());
      ++screenings;
    }
  };
  const v1::Answer hurried = Value(daemon->Tune(request, note));
  CHECK(hurried.incomplete());
  CHECK(daemon.Explain(kMany).verdict().why_stopped() == "the budget ran out");
  const int before = screenings;
  CHECK(before <= 2000 / 80 + 1);  // A candidate is run four times.

  request.clear_budget_seconds();
  request.set_budget_evaluations(3);
  CHECK(Value(daemon->Tune(request, note)).revision() == 2);
  CHECK(screenings == before + 3);
  CHECK(std::ssize(screened) == screenings);
}

TEST_CASE("A problem that is too large for the CPU's memory limit is tuned on its proxy") {
  Daemon daemon({"tuning.level=minimal", "tuning.memory_limit_mib=65536"});
  const std::string problem = "reduce fn=sum rows=1073741824 cols=1000";
  const std::string proxy = Value(daemon.Tune(problem)).proxy();
  CHECK(proxy == Containing{" cols=1000 "});
  daemon.Restart();
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_FAIL)).proxy() == proxy);
  for (const v1::ExplainResponse explained = daemon.Explain(problem);
       const v1::Trial& trial : explained.trials())
    CHECK(trial.proxy() == proxy);

  v1::TuneRequest thorough = RequestOf(problem);
  thorough.mutable_query()->set_level(v1::LEVEL_EXTENSIVE);
  CHECK(absl::IsResourceExhausted(daemon->Tune(thorough).status()));
}

TEST_CASE("A tune that its daemon's death cuts short resumes from its stored trials") {
  Daemon daemon;
  const std::string problem = "twice n=8 candidates=t30000 many=40";
  auto caller = std::async([&] { return daemon.Tune(problem); });
  const auto stored = [&] {
    return Value(
        Value(storage::Database::Open(daemon.config().store, storage::Database::Mode::kRead))
            .Value("SELECT count(*) FROM trials"));
  };
  REQUIRE(Eventually([&] { return stored() != "0"; }));
  daemon.Stop(SIGKILL);
  CHECK_ERROR(caller.get(), kUnavailable, "no daemon");

  daemon.Start();
  const int kept = daemon.Explain(problem).trials_size();
  CHECK(kept > 0);
  int screenings = 0;
  REQUIRE_OK(daemon->Tune(RequestOf(problem), [&](const v1::Progress& round) {
    screenings += round.stage() == v1::STAGE_SCREEN ? round.trials_size() : 0;
  }));
  CHECK(daemon.Explain(problem).trials_size() == kept + screenings);
}

TEST_CASE("A tune is cancelled when its last caller leaves and not before") {
  const Daemon daemon({"tuning.level=full"});
  std::array<std::stop_source, 2> cancels;
  std::vector<std::future<StatusOr<v1::Answer>>> callers;
  callers.reserve(cancels.size());
  v1::TuneRequest request = RequestOf(kMany);
  request.set_budget_evaluations(500);
  for (const std::stop_source& cancel : cancels)
    callers.push_back(std::async([&] { return daemon->Tune(request, {}, cancel.get_token()); }));
  REQUIRE(Eventually([&] { return daemon.Stats().misses() == 2; }));

  cancels[0].request_stop();
  CHECK(callers[0].get().status().code() == Code::kCancelled);
  const int64_t trials = daemon.Stats().trials();
  CHECK(Eventually([&] { return daemon.Stats().trials() > trials + 4; }));
  cancels[1].request_stop();
  CHECK(Eventually([&] { return daemon.Stats().queued() == 0; }));
  CHECK(daemon.Stats().tunes() == 0);
  CHECK(daemon.Explain(kMany).why_missed() == Containing{"has not ended"});
}

TEST_CASE("Twenty retunes of two equal candidates report the tie and keep the winner") {
  const Daemon daemon;
  const std::string problem = "twice n=8 candidates=t600,t500,t500b";
  v1::TuneRequest request = RequestOf(problem);
  request.set_force(true);
  const std::string winner = Value(daemon->Tune(request)).strategy().name();
  CHECK(winner == Containing{"t500"});
  int ties = 0;
  for (int retune = 0; retune < 20; ++retune) {
    REQUIRE(Value(daemon->Tune(request)).strategy().name() == winner);
    const v1::Verdict verdict = daemon.Explain(problem).verdict();
    if (!verdict.ranking(1).tied()) continue;
    ++ties;
    CHECK(verdict.why_won() == Containing{"a tie leaves the stored winner in place"});
  }
  CHECK(ties >=
        15);  // A race tells equals apart once in a hundred times, and more often under load.
}

TEST_CASE("Neither two daemons' tunes nor one's tunes and runs share a device") {
  const bool two = GENERATE(true, false);
  const std::array<Daemon, 2> daemons;
  const auto problem = [&](int n) {
    return fmt::format("twice n={} candidates=solo,slow file={}", n,
                       (daemons[0].folder() / "solo").string());
  };
  std::vector<std::future<StatusOr<v1::Answer>>> clients;
  for (int n = 1; n <= 8; ++n) {
    clients.push_back(std::async([&, n]() -> StatusOr<v1::Answer> {
      if (two) return daemons[n % 2].Tune(problem(n));
      v1::ResolveRequest request;
      *request.mutable_query() = QueryOf(problem(n));
      const std::string zeros(n * sizeof(float), '\0');
      HONE_ASSIGN_OR_RETURN(const Executed executed,
                            daemons[0]->Execute(request, std::array<std::string_view, 1>{zeros}));
      return executed.answer;
    }));
  }
  for (auto& client : clients) CHECK(Value(client.get()).strategy().name() == "solo");
}

TEST_CASE("A disturbed verdict is provisional and is measured again when the card is free") {
  const Daemon daemon;
  const std::string problem = "twice n=8 candidates=slow,quick";
  daemon.SetCard("busy throttled");
  CHECK(Value(daemon.Tune(problem)).provisional());
  CHECK(Value(daemon.Tune(problem)).source() == v1::SOURCE_CACHE);
  CHECK(daemon.Stats().retunes() == 0);

  const bool recovers = GENERATE(true, false);
  daemon.SetCard(recovers ? "" : "throttled");
  REQUIRE(Eventually(
      [&] { return daemon.Explain(problem).verdict().revision() == (recovers ? 2 : 3); }));
  CHECK(Value(daemon.Tune(problem)).provisional() == !recovers);
  CHECK(Eventually([&] { return daemon.Stats().queued() == 0; }));
  CHECK(daemon.Stats().retunes() == (recovers ? 1 : 2));
  CHECK(daemon.Stats().tunes() == (recovers ? 2 : 3));
}

TEST_CASE("A disturbed tune still measures the ceilings") {
  const Daemon daemon;
  daemon.SetCard("busy throttled");
  CHECK(Value(daemon.Tune("twice n=8 candidates=slow,quick")).provisional());
  CHECK(Value(daemon->ListDevices()).devices().rbegin()->ceilings().bytes_per_second() > 0);
}

// Its output takes 66 MiB, and twice that in f64 for each of two checks.
TEST_CASE("A large output is tuned without a whole copy for each check") {
  const Daemon daemon({"tuning.memory_limit_mib=512", "tuning.level=minimal"});
  CHECK_FALSE(Value(daemon.Tune("matmul m=8199 n=4200 k=1")).constrained());
}

TEST_CASE("A candidate over the memory limit is skipped until there is room") {
  Daemon daemon({"tuning.memory_limit_mib=4"});
  const std::string problem = "twice n=8 candidates=slow,roomy";
  const v1::Answer cramped = Value(daemon.Tune(problem));
  CHECK(cramped.constrained());
  CHECK(cramped.strategy().name() == "slow");
  CHECK(daemon.Outcome(problem, "roomy") == Containing{"would pass tuning.memory_limit_mib"});

  const v1::Answer skipped =
      Value(daemon.Resolve("twice n=1000000 candidates=slow,quick", v1::ON_MISS_WAIT));
  CHECK(skipped.source() == v1::SOURCE_DEFAULT);
  CHECK(skipped.constrained());
  CHECK(skipped.skipped_reason() == Containing{"tuning.memory_limit_mib"});

  daemon.Restart({});
  const v1::Answer roomy = Value(daemon.Tune(problem));
  CHECK_FALSE(roomy.constrained());
  CHECK(roomy.strategy().name() == "roomy");
  daemon.SetCard("full");
  CHECK_ERROR(daemon.Tune("twice n=9 candidates=slow"), kResourceExhausted,
              "too little for a worker");
}

TEST_CASE("A card in exclusive mode serves stored answers and tunes only if allowed") {
  Daemon daemon;
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  daemon.SetCard("exclusive");
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  CHECK_ERROR(daemon.Tune("matmul m=40 n=4 k=4"), kFailedPrecondition, "in exclusive mode");
  CHECK_ERROR(daemon.Resolve("matmul m=40 n=4 k=4", v1::ON_MISS_WAIT), kFailedPrecondition,
              "tuning.allow_exclusive");
  daemon.Restart({"tuning.allow_exclusive=true"});
  REQUIRE_OK(daemon.Tune("matmul m=40 n=4 k=4"));
}

TEST_CASE("A changed key misses and says why and changing back hits again") {
  Daemon daemon;
  const std::string problem = "twice n=8 candidates=slow,quick";
  REQUIRE_OK(daemon.Tune(problem));
  REQUIRE_OK(WriteFile(daemon.folder() / "checksum", {"edited"}));
  daemon.Restart();
  CHECK_ERROR(daemon.Resolve(problem, v1::ON_MISS_FAIL), kNotFound, "no answer");
  CHECK(daemon.Explain(problem).why_missed() == Containing{", now edited)"});
  std::filesystem::remove(daemon.folder() / "checksum");
  daemon.Restart();
  CHECK(Value(daemon.Resolve(problem, v1::ON_MISS_FAIL)).source() == v1::SOURCE_CACHE);
}

TEST_CASE("After a driver's upgrade a verdict is stale and answers only who accepts that") {
  Daemon daemon;
  Config config = daemon.config();
  config.accept_stale = true;
  const auto restart_with = [&](const std::string& file, const std::string& content) {
    REQUIRE_OK(WriteFile(daemon.folder() / file, {content}));
    daemon.Restart();
  };
  const std::string problem = "twice n=8 candidates=slow,quick";
  v1::ResolveRequest accepting;
  *accepting.mutable_query() = Value(Connection::Open(config)).QueryFor(QueryOf(problem).problem());
  accepting.mutable_query()->mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
  accepting.set_on_miss(v1::ON_MISS_FAIL);

  restart_with("driver", "12.9");
  REQUIRE_OK(daemon.Tune(problem));
  REQUIRE_OK(daemon.Tune("softmax rows=4 cols=16"));
  restart_with("driver", "13.0");
  for (const int rows : {3, 5}) {
    v1::ResolveRequest near = accepting;
    *near.mutable_query()->mutable_problem() =
        QueryOf(fmt::format("softmax rows={} cols=16", rows)).problem();
    CHECK(daemon->Resolve(near).ok() == (rows == 3));
  }
  CHECK_ERROR(daemon.Resolve(problem, v1::ON_MISS_FAIL), kNotFound, "no answer");
  CHECK(daemon.Explain(problem).why_missed() == Containing{"driver: 12.9, now 13.0"});
  const v1::Answer stale = Value(daemon->Resolve(accepting));
  CHECK(stale.source() == v1::SOURCE_STALE);
  CHECK(stale.strategy().name() == "quick");

  CHECK(Value(daemon.Tune(problem)).source() == v1::SOURCE_TUNED);
  CHECK(Value(daemon->Resolve(accepting)).source() == v1::SOURCE_CACHE);
  restart_with("checksum", "edited");
  CHECK_ERROR(daemon->Resolve(accepting), kNotFound, "no answer");
}

}  // namespace
}  // namespace hone::test
