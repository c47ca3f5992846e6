#include "storage/tables.h"

#include <array>
#include <unordered_map>

#include "base/hash.h"
#include "storage/heads.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::storage {
namespace {

struct TableNames {
  std::string_view table;
  std::string_view content;
};
constexpr std::array<TableNames, 6> kTables = {{{"verdicts", "record"},
                                                {"heads", "record"},
                                                {"trials", "record"},
                                                {"plans", "record"},
                                                {"modules", "image"},
                                                {"recipes", "hash"}}};

SqlValue If(bool present, const SqlValue& value) { return present ? value : nullptr; }

constexpr std::string_view kSelectVerdicts =
    "SELECT key, record, checksum, rowid, revision, strategy, time_us, used FROM verdicts";

void VisitIfSound(const Row& row, Damages& damages, const VisitRevision& visit) {
  google::protobuf::Arena arena;
  auto& verdict = *google::protobuf::Arena::CreateMessage<v1::Verdict>(&arena);
  if (Parse(row, verdict) && !verdict.ranking().empty() && row.Integer(4) == verdict.revision() &&
      row.Bytes(5) == StrategyText(verdict.ranking(0).strategy()) &&
      row.Real(6) == verdict.ranking(0).time_us()) {
    visit(verdict, row.Bytes(1), row.Integer(7));
  } else {
    damages.push_back({Damage::Table::kVerdicts, row.Integer(3), std::string(row.Bytes(0))});
  }
}

}  // namespace

std::string Checksum(std::string_view name, std::string_view content) {
  return Hash(fmt::format("{}\n{}", name, content));
}

bool Parse(const Row& row, google::protobuf::Message& message) {
  const std::string_view record = row.Bytes(1);
  return Checksum(row.Bytes(0), record) == row.Bytes(2) &&
         message.ParseFromArray(record.data(), static_cast<int>(record.size()));
}

std::string_view Damage::table_name() const { return kTables[static_cast<int>(table)].table; }

Status SetAside(Database& database, const Damage& damage) {
  const auto [table, content] = kTables[static_cast<int>(damage.table)];
  HONE_RETURN_IF_ERROR(database.Run(
      fmt::format(
          "INSERT INTO quarantine (origin, name, content) SELECT ?, ?, {} FROM {} WHERE rowid = ?",
          content, table),
      {table, damage.name, damage.rowid}));
  HONE_RETURN_IF_ERROR(
      database.Run(fmt::format("DELETE FROM {} WHERE rowid = ?", table), {damage.rowid}));
  return damage.table <= Damage::Table::kHeads ? RenewHead(database, damage.name) : OkStatus();
}

Status WriteVerdict(Database& database, const v1::Verdict& verdict, int64_t used) {
  const std::string record = Serialised(verdict);
  const v1::Key& key = verdict.key();
  // There are such only if the key could not be read when it was tuned.
  HONE_RETURN_IF_ERROR(database.Run("DELETE FROM verdicts WHERE key = ? AND revision >= ?",
                                    {key.id(), verdict.revision()}));
  HONE_RETURN_IF_ERROR(WriteHead(database, verdict, used));
  return database.Run(
      "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, datetime(?, 'unixepoch'), ?, ?, "
      "?, ?, ?, ?)",
      {key.id(), verdict.revision(), key.problem().operation(), verdict.label(),
       key.environment().model(), StrategyText(verdict.ranking(0).strategy()),
       verdict.ranking(0).time_us(), If(verdict.default_time_us() > 0, verdict.default_time_us()),
       NameOf(verdict.level()), int64_t{verdict.incomplete()}, verdict.created_unix_seconds(),
       verdict.requested_by(), verdict.origin().node(), int64_t{verdict.has_pin()}, used,
       Blob{record}, Checksum(key.id(), record)});
}

Status WriteUse(Database& database, const Record& verdict) {
  for (const char* table : {"verdicts", "heads"}) {
    HONE_RETURN_IF_ERROR(
        database.Run(fmt::format("UPDATE {} SET used = ? WHERE key = ? AND revision = ?", table),
                     {verdict.used(), verdict.id(), verdict.revision()}));
  }
  return OkStatus();
}

Status ForEachRevision(Database& database, Damages& damages, const VisitRevision& visit) {
  return database.Run(kSelectVerdicts, {},
                      [&](const Row& row) { VisitIfSound(row, damages, visit); });
}

StatusOr<VerdictPtr> ReadVerdict(Database& database, const std::string& key, Damages& damages) {
  VerdictPtr latest;
  const auto keep = [&](const v1::Verdict& verdict, std::string_view record, int64_t used) {
    latest = std::make_shared<Record>(verdict, record, used);
  };
  HONE_RETURN_IF_ERROR(
      database.Run(fmt::format("{} WHERE key = ? ORDER BY revision DESC", kSelectVerdicts), {key},
                   [&](const Row& row) {
                     if (!latest) VisitIfSound(row, damages, keep);
                   }));
  return latest;
}

StatusOr<std::vector<VerdictPtr>> ReadVerdicts(Database& database, Damages& damages) {
  std::unordered_map<std::string, size_t> places;
  std::vector<VerdictPtr> latest;
  HONE_RETURN_IF_ERROR(ForEachRevision(
      database, damages, [&](const v1::Verdict& verdict, std::string_view record, int64_t used) {
        const auto [place, first] = places.try_emplace(verdict.key().id(), latest.size());
        VerdictPtr& kept = first ? latest.emplace_back() : latest[place->second];
        if (first || kept->revision() < verdict.revision())
          kept = std::make_shared<Record>(verdict, record, used);
      }));
  return latest;
}

Status WritePlans(Database& database, const std::string& key, const v1::Finished& finished) {
  const std::string record = finished.SerializeAsString();
  return database.Run("REPLACE INTO plans VALUES (?, ?, ?)",
                      {key, Blob{record}, Checksum(key, record)});
}

StatusOr<v1::Finished> ReadPlans(Database& database, const std::string& key, Damages& damages) {
  StatusOr<v1::Finished> found = absl::NotFoundError("the key has no plans");
  HONE_RETURN_IF_ERROR(database.Run(
      "SELECT key, record, checksum, rowid FROM plans WHERE key = ?", {key}, [&](const Row& row) {
        if (v1::Finished finished; Parse(row, finished)) {
          found = std::move(finished);
        } else {
          damages.push_back({Damage::Table::kPlans, row.Integer(3), key});
        }
      }));
  return found;
}

Status DeleteKey(Database& database, const std::string& key) {
  for (const char* table : {"verdicts", "heads", "trials", "plans"})
    HONE_RETURN_IF_ERROR(database.Run(fmt::format("DELETE FROM {} WHERE key = ?", table), {key}));
  return OkStatus();
}

Status WriteTrial(Database& database, const std::string& key, const v1::Trial& trial) {
  const std::string record = trial.SerializeAsString();
  const bool failed = trial.has_failure();
  return database.Run("REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)",
                      {key, StrategyText(trial.strategy()),
                       trial.samples_us().empty() ? SqlValue() : MedianUs(trial),
                       If(failed, NameOf(trial.failure().kind())),
                       If(failed, trial.failure().cause()), Blob{record}, Checksum(key, record)});
}

StatusOr<std::vector<v1::Trial>> ReadTrials(Database& database, const std::string& key,
                                            Damages& damages) {
  std::vector<v1::Trial> trials;
  HONE_RETURN_IF_ERROR(database.Run(
      "SELECT key, record, checksum, rowid FROM trials WHERE key = ?", {key}, [&](const Row& row) {
        if (v1::Trial trial; Parse(row, trial)) {
          trials.push_back(std::move(trial));
        } else {
          damages.push_back({Damage::Table::kTrials, row.Integer(3), key});
        }
      }));
  return trials;
}

Status WriteModule(Database& database, const std::string& recipe, const std::string& image) {
  const std::string hash = Hash(image);
  HONE_RETURN_IF_ERROR(database.Run("REPLACE INTO modules VALUES (?, ?)", {hash, Blob{image}}));
  return database.Run("REPLACE INTO recipes VALUES (?, ?, ?)",
                      {recipe, hash, Checksum(recipe, hash)});
}

StatusOr<std::map<std::string, std::string>> ReadRecipes(Database& database, Damages& damages) {
  std::map<std::string, std::string> hashes;
  HONE_RETURN_IF_ERROR(
      database.Run("SELECT recipe, hash, checksum, rowid FROM recipes", {}, [&](const Row& row) {
        if (Checksum(row.Bytes(0), row.Bytes(1)) == row.Bytes(2)) {
          hashes.emplace(row.Bytes(0), row.Bytes(1));
        } else {
          damages.push_back({Damage::Table::kRecipes, row.Integer(3), std::string(row.Bytes(0))});
        }
      }));
  return hashes;
}

StatusOr<std::string> ReadModule(Database& database, const std::string& hash, Damages& damages) {
  StatusOr<std::string> image =
      Error(Code::kNotFound, "the module {} is not stored; resolve again", hash);
  HONE_RETURN_IF_ERROR(
      database.Run("SELECT image, rowid FROM modules WHERE hash = ?", {hash}, [&](const Row& row) {
        if (Hash(row.Bytes(0)) == hash) {
          image = std::string(row.Bytes(0));
        } else {
          damages.push_back({Damage::Table::kModules, row.Integer(1), hash});
        }
      }));
  return image;
}

}  // namespace hone::storage
