// A router beside a real daemon. Its calls are on the host, where the daemon runs Hone's kernels.
#include <future>

#include "client/routing/router.h"
#include "tests/support/daemon.h"
#include "tests/support/routed_softmax.h"

namespace hone::test {
namespace {

constexpr std::chrono::milliseconds kSlowRival(20);  // Far slower than a call to the daemon.

// For tests that count tunes. On busy cores a winner's live time drifts, and it is tuned again.
constexpr const char* kNoRetunes = "live.profiling=false";

// A program that routes its library's calls.
class Program {
 public:
  explicit Program(const Daemon& daemon, const std::string& job = "",
                   const std::string& library = "1")
      : router_(Connect(daemon.config(), job), {.library = library, .routes_host = true}) {}

  routing::Router* operator->() { return &router_; }

  // Whether Hone ran it.
  bool Call(int64_t rows, std::chrono::microseconds rival = kSlowRival) {
    RoutedSoftmax call(rows, 32, rival);
    router_.Run(call);
    right_ = right_ && call.right();
    rival_runs_ += call.rival_runs();
    return call.by_hone();
  }

  bool Waiting(int64_t rows, std::chrono::microseconds rival = kSlowRival) {
    router_.SetModes({.wait = true, .always = false, .record = false});
    const bool by_hone = Call(rows, rival);
    router_.SetModes({});
    return by_hone;
  }

  bool right() const { return right_; }
  int rival_runs() const { return rival_runs_; }

 private:
  static Connection Connect(Config config, const std::string& job) {
    config.job = job;
    config.level = v1::LEVEL_MINIMAL;
    return Value(Connection::Open(config));
  }

  routing::Router router_;
  bool right_ = true;
  int rival_runs_ = 0;
};

TEST_CASE("A routed call changes to Hone's kernel unasked and a second process times nothing") {
  const Daemon daemon({kNoRetunes});
  Program first(daemon);
  CHECK(!first.Call(30));
  CHECK(first->Rows().at(0).queued);
  REQUIRE(Eventually([&] { return first.Call(30); }));
  const routing::Row row = first->Rows().at(0);
  CHECK((row.runs_hone && !row.queued && row.hone_us < row.rival_us && row.gained_us > 0));
  CHECK(Eventually([&] {
    first.Call(30);
    return std::ranges::any_of(daemon.Stats().operations(),
                               [](const auto& sums) { return sums.gained_seconds() > 0; });
  }));

  const int64_t trials = daemon.Stats().trials();
  Program second(daemon);
  int calls = 0;
  REQUIRE(Eventually([&] { return ++calls > 0 && second.Call(30); }));
  CHECK(second.rival_runs() == calls - 1);
  CHECK(daemon.Stats().trials() == trials);
  CHECK((first.right() && second.right()));

  // Another version of the library has another kernel.
  CHECK(Program(daemon, "", "2").Waiting(30));
  CHECK(daemon.Stats().tunes() == 3);
}

TEST_CASE("A rival that is faster keeps its calls and that is stored too") {
  const Daemon daemon;
  for (const int rival_runs : {0, 1}) {
    Program program(daemon);
    CHECK(!program.Waiting(30, {}));
    CHECK(program->Rows().at(0).detail == "Hone's is no faster");
    if (rival_runs > 0) CHECK(program.rival_runs() == rival_runs);
    CHECK(daemon.Stats().tunes() == 2);
  }
}

TEST_CASE("New shapes of a known bucket are neither tuned nor timed") {
  const Daemon daemon({kNoRetunes});
  Program program(daemon);
  REQUIRE(program.Waiting(200));
  const int64_t trials = daemon.Stats().trials();
  const int rival_runs = program.rival_runs();
  // Its gain is worth the wait for a plan, so even a shape's first call is Hone's.
  for (int64_t rows = 100; rows <= 245; ++rows) REQUIRE(program.Call(rows));
  CHECK(program.rival_runs() == rival_runs);
  CHECK(daemon.Stats().trials() == trials);
  CHECK(program->Rows().size() == 1);
  CHECK(program.right());
}

TEST_CASE("A shape that is called often on another's verdict is tuned and contested itself") {
  const Daemon daemon({kNoRetunes});
  Program program(daemon);
  REQUIRE(program.Waiting(30));
  for (int call = 0; call < 1000; ++call) REQUIRE(program.Call(20, {}));
  CHECK(!program.Waiting(20, {}));
  CHECK(program.Call(30));
  CHECK(daemon.Stats().tunes() == 4);
  CHECK(program->Rows().size() == 2);
}

TEST_CASE("The ranks of a job change to Hone's kernels at the same call") {
  const Daemon daemon({kNoRetunes});
  constexpr int kCalls = 400;
  const auto steps = [](Program& rank, int count) {
    std::string kernels;
    for (int call = 0; call < count; ++call)
      kernels += rank.Call(call % 2 == 0 ? 30 : 200) ? 'H' : 'r';
    return kernels;
  };
  Program ahead(daemon, "job");
  Program beside(daemon, "job");
  Program late(daemon, "job");
  auto other = std::async(steps, std::ref(beside), kCalls);
  std::string kernels = steps(ahead, kCalls);
  CHECK(other.get() == kernels);
  REQUIRE(Eventually([&] { return (kernels += steps(ahead, 2)).ends_with("HH"); }));
  CHECK(kernels.starts_with("rr"));
  CHECK(steps(late, static_cast<int>(kernels.size())) == kernels);
  CHECK(daemon.Stats().tunes() == 4);
}

TEST_CASE("The ranks of a job on two nodes of a fleet change at the same call") {
  const Scratch shared;
  const std::vector<std::string> settings = {"fleet.folder=" + (shared / "fleet").string()};
  const std::array nodes = {Daemon(settings), Daemon(settings)};
  // Its verdicts are then provisional, and so are not published.
  if (GENERATE(false, true)) nodes[0].SetCard("throttled");
  Program ahead(nodes[0], "job");
  Program late(nodes[1], "job");
  std::string kernels;
  REQUIRE(Eventually([&] { return (kernels += ahead.Call(30) ? 'H' : 'r').ends_with("HH"); }));
  CHECK(kernels.starts_with("rr"));
  std::string others;
  while (others.size() < kernels.size()) others += late.Call(30) ? 'H' : 'r';
  CHECK(others == kernels);

  CHECK(ahead.Waiting(2000));
  CHECK(late.Waiting(2000));
  CHECK(late.right());
}

TEST_CASE("A call that is near the hardware's limit is not tuned") {
  const Daemon daemon;
  v1::RouteRequest request;
  request.mutable_contest()->set_checksum("1");
  *request.mutable_contest()->mutable_query() = QueryOf("library");
  *request.add_queries() = QueryOf("softmax rows=65536 cols=4096");
  request.set_calls_per_second(1e3);
  request.set_time_us(1);
  REQUIRE(Eventually(
      [&] { return Value(daemon->Route(request, false)).standing() == v1::STANDING_SKIPPED; }));
  CHECK(Value(daemon->Route(request, false)).reason() == Containing{"near the hardware's limit"});
  CHECK(daemon.Stats().tunes() == 0);

  request.set_time_us(NAN);
  CHECK_ERROR(daemon->Route(request, false), kInvalidArgument, "impossible");
}

TEST_CASE("A call whose tune does not fit stays the rival's and says why") {
  const Daemon daemon({"tuning.memory_limit_mib=1"});
  Program program(daemon);
  CHECK(Eventually([&] { return !program.Call(8192) && !program->Rows().at(0).queued; }));
  CHECK(program->Rows().at(0).detail == Containing{"tuning.memory_limit_mib"});
}

TEST_CASE("A frozen daemon routes by its verdicts and measures nothing") {
  Daemon daemon({"tuning.level=minimal"});
  REQUIRE_OK(daemon.Tune("softmax rows=30 cols=32"));
  daemon.Restart({"tuning.frozen=true"});
  Program program(daemon);
  CHECK(program.Waiting(30));
  CHECK(!program.Waiting(200));
  CHECK(program->Rows().at(1).detail == Containing{"frozen"});
  CHECK(daemon.Stats().trials() == 0);
}

TEST_CASE("A routed program goes on while the daemon is away and gains once it is back") {
  Daemon daemon;
  daemon.Stop();
  Program program(daemon);
  CHECK(!program.Waiting(30));
  CHECK(program->Rows().at(0).detail == Containing{"no daemon answers"});
  daemon.Start();
  CHECK(Eventually([&] { return program.Call(30); }));
  daemon.Stop();
  CHECK(!program.Call(30));
  CHECK(program.right());
}

TEST_CASE("Making room ends a background tune's worker and the tune goes on later") {
  const Daemon daemon;
  REQUIRE_OK(daemon.Resolve("twice n=8 candidates=slow many=200", v1::ON_MISS_BACKGROUND));
  REQUIRE(Eventually([&] { return daemon.Stats().trials() > 0; }));
  v1::MakeRoomRequest request;
  request.mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
  REQUIRE_OK(daemon->MakeRoom(request));
  CHECK(daemon.Stats().workers() == 0);
  CHECK(Eventually([&] { return daemon.Stats().verdicts() == 1; }));
}

}  // namespace
}  // namespace hone::test
