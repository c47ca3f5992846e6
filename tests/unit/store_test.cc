#include "storage/store.h"

#include <array>
#include <random>

#include "base/hash.h"
#include "storage/schema.h"
#include "tests/support/scratch.h"
#include "tuning/measure/trial.h"

namespace hone::test {
namespace {

std::unique_ptr<storage::Store> Open(const Scratch& folder, std::string* warnings = nullptr) {
  return Value(storage::Store::Open({.path = folder / "hone.db",
                                     .owner = "a test",
                                     .warn = [warnings](const std::string& warning) {
                                       if (warnings != nullptr) *warnings += warning;
                                     }}));
}

storage::Database OpenDirectly(const Scratch& folder) {
  return Value(storage::Database::Open(folder / "hone.db", storage::Database::Mode::kWrite));
}

v1::Verdict VerdictOf(const std::string& key, double time_us) {
  v1::Verdict verdict;
  verdict.mutable_key()->set_id(key);
  verdict.add_ranking()->set_time_us(time_us);
  return verdict;
}

TEST_CASE("A store agrees with a map through random writes and restarts", "[threads]") {
  const Scratch folder;
  std::unique_ptr<storage::Store> store = Open(folder);
  std::map<std::string, std::pair<int64_t, double>> verdicts;  // Revisions and times.
  std::map<std::string, int64_t> forgotten;
  std::map<std::string, std::map<std::string, double>> trials;
  std::minstd_rand random(1);  // NOLINT: the same operations on every run.
  for (int step = 1; step <= 300; ++step) {
    const std::string key = std::to_string(random() % 7);
    if (const auto action = random() % 10; action == 0) {
      store.reset();
      store = Open(folder);
      forgotten.clear();
    } else if (action == 1) {
      CHECK(store->Forget(key, store->Latest(key)));
      CHECK(store->Flush().empty());
      if (verdicts.contains(key)) forgotten[key] = verdicts[key].first;
      verdicts.erase(key);
      trials.erase(key);
    } else if (action < 5) {
      CHECK(store->Replace(store->Latest(key), VerdictOf(key, step)));
      CHECK(store->Flush().empty());
      verdicts[key] = {1 + std::max(verdicts[key].first, forgotten[key]), step};
    } else {
      v1::Trial trial;
      trial.mutable_strategy()->set_name(std::to_string(action));
      trial.add_samples_us(step);
      store->AddTrials(key, {&trial, 1});
      trials[key][trial.strategy().name()] = step;
    }

    std::map<std::string, double> found;
    for (const v1::Trial& trial : store->Trials(key))
      found[trial.strategy().name()] = MedianUs(trial);
    REQUIRE(found == trials[key]);
    REQUIRE(store->Verdicts().size() == verdicts.size());
    for (const storage::StoredVerdict& stored : store->Verdicts()) {
      const auto [revision, time_us] = verdicts.at(stored.verdict->id());
      REQUIRE(stored.verdict->revision() == revision);
      REQUIRE(stored.verdict->Whole().ranking(0).time_us() == time_us);
    }
  }
}

TEST_CASE("A damaged module moves to the quarantine and its recipe is forgotten", "[threads]") {
  const Scratch folder;
  Open(folder)->AddModule("recipe", "image");
  CHECK(Value(Open(folder)->ModuleImage(Hash("image"))) == "image");
  REQUIRE_OK(OpenDirectly(folder).Run("UPDATE modules SET image = 'imagf'"));

  std::string warnings;
  std::unique_ptr<storage::Store> store = Open(folder, &warnings);
  CHECK_ERROR(store->ModuleImage(Hash("image")), kNotFound, "resolve the problem again");
  CHECK_FALSE(store->ModuleHash("recipe"));
  store.reset();
  CHECK(warnings == Containing{"moves to the table quarantine"});
  CHECK(Value(OpenDirectly(folder).Value("SELECT content FROM quarantine")) == "imagf");
}

TEST_CASE("A migration keeps what is stored and applies whole or not at all", "[threads]") {
  const Scratch folder;
  Open(folder)->Replace(nullptr, VerdictOf("key", 12));
  storage::Database database = OpenDirectly(folder);
  std::vector<const char*> later(storage::Migrations().begin(), storage::Migrations().end());
  later.push_back("ALTER TABLE verdicts ADD COLUMN note TEXT DEFAULT 'none'");
  later.push_back("this is not SQL");
  CHECK_FALSE(storage::Migrate(database, later).ok());
  CHECK(Value(storage::VersionOf(database)) == storage::Migrations().size());

  later.pop_back();
  REQUIRE_OK(storage::Migrate(database, later));
  CHECK(Value(database.Value("SELECT time_us || ' ' || note FROM verdicts")) == "12.0 none");
  CHECK_ERROR(storage::VersionOf(database), kOutOfRange, "from a newer Hone");
}

}  // namespace
}  // namespace hone::test
