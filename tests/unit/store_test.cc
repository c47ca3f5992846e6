#include "storage/store.h"

#include <array>
#include <fstream>
#include <random>

#include "base/files.h"
#include "base/hash.h"
#include "storage/schema.h"
#include "tests/support/scratch.h"
#include "tuning/measure/trial.h"

namespace hone::test {
namespace {

std::unique_ptr<storage::Store> Open(const Scratch& folder, std::string* warnings = nullptr) {
  return Value(storage::Store::Open({.path = folder / "hone.db",
                                     .owner = "a test",
                                     .warn =
                                         [warnings](const std::string& warning) {
                                           if (warnings != nullptr) *warnings += warning;
                                         },
                                     .most_held = 2}));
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
      if (action == 2) CHECK(store->Flush().empty());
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
    decltype(verdicts) listed;
    store->ForEachHead([&](const v1::Verdict& head) {
      REQUIRE(
          listed.try_emplace(head.key().id(), head.revision(), head.ranking(0).time_us()).second);
    });
    REQUIRE(listed == verdicts);
    REQUIRE(store->VerdictCount() == std::ssize(verdicts));
    int64_t members = 0;
    store->ForEachMember({storage::Record::FormOf({})}, [&](const storage::Member&) { ++members; });
    REQUIRE(members == std::ssize(verdicts));
    for (const auto& [each, latest] : verdicts)
      REQUIRE(store->Latest(each)->Whole().ranking(0).time_us() == latest.second);
  }
}

TEST_CASE("Only recent verdicts, pins and those in use stay in memory", "[threads]") {
  const Scratch folder;
  const std::unique_ptr<storage::Store> store = Open(folder);
  v1::Verdict pin = VerdictOf("pin", 1);
  pin.mutable_pin();
  store->Replace(nullptr, pin);
  const storage::VerdictPtr in_use = store->Replace(nullptr, VerdictOf("in use", 2));
  const std::weak_ptr old = store->Replace(nullptr, VerdictOf("old", 3));
  while (!old.expired()) CHECK(store->Flush().empty());

  CHECK(store->Latest("in use") == in_use);
  CHECK(store->Pins().size() == 1);
  CHECK(store->Latest("old")->Head().ranking(0).time_us() == 3);
  const std::weak_ptr again = store->Latest("old");
  while (!again.expired()) CHECK(store->Flush().empty());
  CHECK_FALSE(store->Replace(nullptr, VerdictOf("old", 4)));
}

TEST_CASE("A damaged head is made anew, and a damaged revision gives way", "[threads]") {
  const Scratch folder;
  for (const double time_us : {1, 2}) {
    const std::unique_ptr<storage::Store> store = Open(folder);
    for (const char* key : {"a", "b"}) store->Replace(store->Latest(key), VerdictOf(key, time_us));
  }
  REQUIRE_OK(OpenDirectly(folder).Script(
      "UPDATE heads SET record = 'x' WHERE key = 'a';"
      "UPDATE verdicts SET record = 'x' WHERE key = 'b' AND revision = 2"));
  for (const bool is_first : {true, false}) {
    std::string warnings;
    std::unique_ptr<storage::Store> store = Open(folder, &warnings);
    CHECK(store->Latest("b")->revision() == 1);
    store->Flush();
    std::map<std::string, int64_t> revisions;
    store->ForEachHead([&](const auto& head) { revisions[head.key().id()] = head.revision(); });
    CHECK(revisions == decltype(revisions){{"a", 2}, {"b", 1}});
    CHECK(store->VerdictCount() == 2);
    store.reset();
    CHECK(warnings.empty() == !is_first);
  }
}

TEST_CASE("A large file that shows damage is set aside, and what is held is kept", "[threads]") {
  const Scratch folder;
  {
    const std::unique_ptr<storage::Store> store = Open(folder);
    v1::Verdict verdict = VerdictOf("lost", 1);
    verdict.set_requested_by(std::string(100'000, 'L'));
    store->Replace(nullptr, verdict);
    store->Replace(nullptr, VerdictOf("kept", 2));
    store->AddModule("recipe", std::string(20 << 20, 'm'));
  }
  // The first four bytes of a long row's page say which is the next.
  std::string bytes = Value(ReadFile(folder / "hone.db"));
  for (size_t page = 0; page < bytes.size(); page += 4096) {
    if (bytes.compare(page + 4, 4092, std::string(4092, 'L')) == 0) bytes[page] = 0x7f;
  }
  std::ofstream(folder / "hone.db") << bytes;

  std::string warnings;
  std::unique_ptr<storage::Store> store = Open(folder, &warnings);
  const storage::VerdictPtr kept = store->Latest("kept");
  CHECK(store->Latest("lost") == nullptr);
  CHECK(store->Replace(nullptr, VerdictOf("new", 3)));
  CHECK(store->Flush().empty());
  store.reset();
  CHECK(warnings == Containing{"a new store is begun"});
  store = Open(folder);
  CHECK(store->VerdictCount() == 2);
  CHECK(store->Latest("kept")->Head().ranking(0).time_us() == 2);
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
