// Each test has a short form, and a long one that runs only if its tag is named.
#include <future>
#include <random>
#include <ranges>

#include "base/files.h"
#include "tests/support/relay.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

// Runs `work` on so many threads, each with its number. The futures wait for them.
std::vector<std::future<Status>> OnThreads(int count, const std::function<Status(int)>& work) {
  std::vector<std::future<Status>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::async(std::launch::async, work, i);
  return threads;
}

void KillUnderLoad(int rounds) {
  constexpr int kWriters = 4;
  Daemon daemon({"tuning.level=minimal"});
  std::minstd_rand random(rounds);
  std::atomic<int> keys = 0;
  std::array<std::vector<v1::Answer>, kWriters> saved;
  for (int round = 0; round < rounds; ++round) {
    const int earlier = keys;
    auto writers = OnThreads(kWriters, [&](int writer) -> Status {
      for (;;) {
        HONE_ASSIGN_OR_RETURN(const v1::Answer answer,
                              daemon.Tune(fmt::format("twice n={} candidates=quick", ++keys)));
        if (answer.saved()) saved[writer].push_back(answer);
      }
    });
    if (round % 2 == 0) CHECK(Eventually([&] { return keys > earlier + kWriters; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200'000));
    daemon.Stop(SIGKILL);
    for (std::future<Status>& writer : writers) CHECK(writer.get().code() == Code::kUnavailable);
    daemon.Start();
  }
  int checked = 0;
  for (const v1::Answer& answer : std::views::join(saved)) {
    const v1::Answer stored = Value(daemon.Resolve(answer.label(), v1::ON_MISS_FAIL));
    REQUIRE(stored.measured_on().empty());
    REQUIRE(stored.time_us() == answer.time_us());
    ++checked;
  }
  CHECK(checked >= rounds / 2);
  CHECK(daemon.Log().find("damaged") == std::string::npos);
  fmt::print("{} kills, {} saved verdicts\n", rounds, checked);
}

TEST_CASE("Every verdict that was answered as saved outlives a kill at any moment") {
  KillUnderLoad(8);
}

TEST_CASE("Every saved verdict outlives 200 kills", "[.long]") { KillUnderLoad(200); }

struct Footprint {
  int64_t descriptors;
  int64_t threads;
  double megabytes;

  static Footprint Of(int64_t pid) {
    const std::string process = fmt::format("/proc/{}/", pid);
    const std::string status = Value(ReadFile(process + "status"));
    const auto field = [&](const std::string& name) {
      return std::stol(status.substr(status.find(name) + name.size()));
    };
    return {std::distance(std::filesystem::directory_iterator(process + "fd"), {}),
            field("Threads:"), static_cast<double>(field("RssAnon:")) * 1024 / 1e6};
  }
};

Status TuneOffered(const Connection& daemon, size_t key) {
  v1::Offer offer;
  *offer.mutable_query() = daemon.QueryFor(QueryOf(fmt::format("mine key={}", key)).problem());
  offer.set_checksum("1");
  offer.set_force(true);
  offer.add_candidates()->set_name("only");
  const auto measure = [](const v1::Assignment& assignment,
                          const Connection::Clear& clear) -> StatusOr<v1::Report> {
    v1::Report report;
    for (const v1::Strategy& strategy : assignment.strategies()) {
      HONE_RETURN_IF_ERROR(clear(strategy).status());
      v1::Trial& trial = *report.add_trials();
      *trial.mutable_strategy() = strategy;
      trial.mutable_samples_us()->Resize(std::max(assignment.samples(), 1), 1);
    }
    return report;
  };
  return daemon.Choose(offer, measure).status();
}

// Of the kinds of call that hold something in the daemon, one or another.
Status AskForMore(const Connection& daemon, std::minstd_rand& random) {
  const std::string problem = fmt::format("twice n={} candidates=quick", 1 + random() % 8);
  v1::TuneRequest retune = RequestOf(problem);
  retune.set_force(true);
  v1::ResolveRequest request;
  *request.mutable_query() = daemon.QueryFor(QueryOf("matmul m=8 n=8 k=8").problem());
  const std::string matrix(256, 0);
  switch (random() % 4) {
    case 0: return daemon.Tune(retune).status();
    case 1: return TuneOffered(daemon, random() % 8);
    case 2:
      return daemon.Execute(request, std::array<std::string_view, 2>{matrix, matrix}).status();
    default: return daemon.ListVerdicts().status();
  }
}

Status AskUntil(const Connection& daemon, const std::atomic<bool>& done, std::minstd_rand random) {
  v1::ResolveRequest request;
  for (int call = 1; !done; ++call) {
    *request.mutable_query() =
        QueryOf(fmt::format("twice n={} candidates=quick", 1 + random() % 64));
    HONE_RETURN_IF_ERROR(daemon.Resolve(request).status());
    if (call % 500 == 0) HONE_RETURN_IF_ERROR(AskForMore(daemon, random));
  }
  return OkStatus();
}

// Steady clients look up and work, while members of ever new jobs are cut off in mid-call.
class Soak {
 public:
  explicit Soak(int clients) {
    for (int i = 0; i < clients; ++i) clients_.push_back(Value(Connection::Open(daemon_.config())));
  }

  // Returns the daemon's footprint and this process's, once all is quiet again.
  std::array<Footprint, 2> Period(Seconds least, int64_t look_ups, int cuts) {
    const Clock::time_point start = Clock::now();
    look_ups += daemon_.Stats().hits();
    cuts += relay_.cuts();
    std::atomic<bool> done = false;
    auto steady = OnThreads(static_cast<int>(clients_.size()), [&, seed = random_()](int i) {
      return AskUntil(clients_[i], done, std::minstd_rand(seed + i));
    });
    while (Clock::now() - start < least || relay_.cuts() < cuts ||
           daemon_.Stats().hits() < look_ups)
      BeCutOff();
    done = true;
    for (std::future<Status>& client : steady) CHECK(client.get() == OkStatus());
    CHECK(Eventually([&] { return daemon_.Stats().queued() + daemon_.Stats().workers() == 0; }));
    const v1::GetStatsResponse stats = daemon_.Stats();
    const std::array now = {Footprint::Of(stats.pid()), Footprint::Of(getpid())};
    fmt::print("{:4.0f} s, {} look-ups, {} cuts:", stats.uptime_seconds(), stats.hits(),
               relay_.cuts());
    for (const Footprint& side : now)
      fmt::print("  {:.1f} MB, {} descriptors, {} threads;", side.megabytes, side.descriptors,
                 side.threads);
    fmt::print("\n");
    return now;
  }

 private:
  void BeCutOff() {
    Config config = relay_.config();
    config.job = fmt::format("job{}", random_());
    const Connection doomed = Connection::Open(config).value();
    for (const int before = relay_.cuts();
         AskForMore(doomed, random_).ok() && relay_.cuts() == before;) {
    }
  }

  const Daemon daemon_{{"tuning.level=minimal", "server.worker_idle=1s", "job.linger=1s"}};
  const FaultyRelay relay_{daemon_};
  std::vector<Connection> clients_;
  std::minstd_rand random_;
};

// gRPC keeps a few idle threads, as it sees fit.
void CheckLevel(const Footprint& earlier, const Footprint& later) {
  CHECK(later.descriptors <= earlier.descriptors + 4);
  CHECK(later.threads <= earlier.threads + 8);
}

TEST_CASE("Clients that are cut off in mid-call leave no descriptor or thread or lease behind") {
  Soak soak(4);
  const auto earlier = soak.Period({}, 1000, 20);
  const auto later = soak.Period({}, 5000, 100);
  for (const int side : {0, 1}) CheckLevel(earlier[side], later[side]);
}

TEST_CASE("Ten minutes with 64 clients and a million look-ups and a thousand cuts level off",
          "[.long]") {
  Soak soak(64);
  std::array<std::array<Footprint, 2>, 10> minutes{};
  for (auto& minute : minutes) minute = soak.Period(std::chrono::minutes(1), 100'000, 100);
  for (const int side : {0, 1}) {
    CheckLevel(minutes[4][side], minutes[9][side]);
    CHECK(minutes[9][side].megabytes < 1.1 * minutes[4][side].megabytes);
  }
}

}  // namespace
}  // namespace hone::test
