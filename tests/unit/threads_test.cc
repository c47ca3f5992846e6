// Many threads at once on what the daemon's share. These are most telling under ThreadSanitizer.
#include <random>

#include "base/hash.h"
#include "server/live/profiles.h"
#include "server/resolve/jobs.h"
#include "server/schedule/scheduler.h"
#include "server/verdicts/catalog.h"
#include "tests/support/hopper.h"
#include "tests/support/scratch.h"

namespace hone::test {
namespace {

using server::ArtifactCache;
using server::Caller;
using server::Catalog;
using server::DeviceState;
using server::Fleet;
using server::Flight;
using server::InheritedVerdicts;
using server::Jobs;
using server::Log;
using server::Monitor;
using server::Profiles;
using server::Resolution;
using server::Scheduler;
using server::VerdictAdmin;

constexpr int kRacers = 6;
constexpr int kSteps = 200;

// Returns how many of all the steps returned false.
int Race(const std::function<bool(int racer, std::minstd_rand&)>& step) {
  std::atomic<int> failures = 0;
  std::array<std::jthread, kRacers> threads;
  for (int racer = 0; racer < kRacers; ++racer) {
    threads[racer] = std::jthread([&, racer] {
      std::minstd_rand random(racer + 1);
      for (int i = 0; i < kSteps; ++i) failures += step(racer, random) ? 0 : 1;
    });
  }
  for (std::jthread& thread : threads) thread.join();
  return failures;
}

ProblemInstance Square(size_t side) {
  return Value(OnHopper(fmt::format("matmul m={0} n={0} k={0} dtype=bf16", side)));
}

TEST_CASE("No update of a store is lost while its catalog predicts", "[threads]") {
  const Scratch folder;
  const storage::StoreOptions options{.path = folder / "hone.db",
                                      .owner = "a test",
                                      .warn = [](const std::string&) {},
                                      .most_held = 1};
  const std::array instances = {Square(512), Square(576), Square(1024)};
  const v1::Strategy strategy = StrategiesOf(instances[0]).front();
  {
    const std::unique_ptr<storage::Store> store = Value(storage::Store::Open(options));
    const Catalog catalog(*store);
    const auto increment = [&](const ProblemInstance& instance) {
      const storage::VerdictPtr before = store->Latest(instance.key().id());
      v1::Verdict verdict;
      instance.Stamp(verdict);
      *verdict.add_ranking()->mutable_strategy() = strategy;
      verdict.mutable_ranking(0)->set_time_us(before ? before->Head().ranking(0).time_us() + 1 : 1);
      return store->Replace(before, verdict);
    };
    CHECK(Race([&](int racer, std::minstd_rand& random) {
            const ProblemInstance& instance = instances[random() % instances.size()];
            storage::VerdictPtr verdict;
            while (verdict == nullptr) verdict = increment(instance);
            const std::string image = std::to_string(random() % 50);
            store->AddModule(image, image);
            store->AddTrials(verdict->id(), std::array{v1::Trial()});
            return store->ModuleImage(Hash(image)).value_or("") == image &&
                   store->ParcelOf(*verdict).entry.trials_size() == 1 &&
                   !catalog.Predictions(instances[1]).empty() && !catalog.Hints(instance).empty() &&
                   (racer != 0 || store->Flush().empty());
          }) == 0);
  }
  double total = 0;
  Value(storage::Store::Open(options))->ForEachHead([&](const v1::Verdict& head) {
    total += head.ranking(0).time_us();
  });
  CHECK(total == kRacers * kSteps);
}

TEST_CASE("A scheduler never runs two tunes of one key or on one card", "[threads]") {
  class Idle final : public Monitor {
   public:
    DeviceState Read(const std::string&) const override { return {}; }
  } const idle;
  std::map<std::string, std::atomic<int>> running;
  for (const char* name : {"a", "b", "0", "1", "2", "3"}) running[name] = 0;
  std::atomic<int> overlaps = 0;
  Scheduler scheduler(idle, {1}, 100);
  CHECK(Race([&](int racer, std::minstd_rand& random) {
          const std::string key = std::to_string(random() % 4);
          const auto work = [&, key](const std::string& card, Flight&,
                                     const Scheduler::Checkpoint& checkpoint) {
            for (const std::string& name : {card, key}) overlaps += running.at(name).fetch_add(1);
            const Status status = checkpoint(std::chrono::milliseconds(1), false);
            for (const std::string& name : {card, key}) --running.at(name);
            return status;
          };
          const Scheduler::Task task{.key = key,
                                     .bucket = "",
                                     .devices = {racer % 2 == 0 ? "a" : "b"},
                                     .client = std::to_string(racer),
                                     .work = work};
          v1::GetActivityResponse activity;
          scheduler.Describe({}, activity);
          if (random() % 3 == 0)
            return scheduler.Enqueue(task, false, Scheduler::Urgency::kBackground).ok();
          bool began = false;
          const Caller caller{.name = {}, .has_left = [] { return false; }, .on_progress = {}};
          return scheduler.Wait(task, false, caller, began).ok();
        }) == 0);
  CHECK(overlaps == 0);
}

TEST_CASE("Ranks that race for a job's answer agree and no profiled call is lost", "[threads]") {
  const Config config;
  const Log log = Value(Log::Open(config));
  const std::unique_ptr<storage::Store> store =
      Value(storage::Store::Open({.path = {}, .owner = {}, .warn = [](const std::string&) {}}));
  const InheritedVerdicts inherited(*store, false);
  ArtifactCache artifacts(config, *store, log);
  VerdictAdmin admin(config, *store, inherited, artifacts);
  Fleet fleet(config, *store, admin, {}, log);
  Jobs jobs(std::chrono::minutes(1), fleet);
  std::array<std::atomic<int>, 50> held{};
  Profiles profiles({});
  const ProblemInstance instance = Square(64);
  google::protobuf::RepeatedPtrField<v1::Sample> samples;
  samples.Add()->set_duration_us(1);
  CHECK(Race([&](int racer, std::minstd_rand& random) {
          profiles.Add(instance, {v1::Strategy::default_instance(), {}, 1, samples});
          profiles.List({}, {}, [](const v1::Profile&) { return true; });
          const size_t key = random() % held.size();
          const StatusOr<Jobs::Membership> member = jobs.Join("job");
          jobs.Tidy();
          const Resolution mine{nullptr, static_cast<v1::Source>(v1::SOURCE_CACHE + racer)};
          const int given = jobs.Hold({"job"}, std::to_string(key), mine).value().source;
          const int earlier = held[key].exchange(given);
          return member.ok() && (earlier == 0 || earlier == given);
        }) == 0);
  int64_t calls = 0;
  profiles.List({}, {}, [&](const v1::Profile& profile) { return (calls += profile.calls()) > 0; });
  CHECK(calls == int64_t{kRacers} * kSteps);
}

}  // namespace
}  // namespace hone::test
