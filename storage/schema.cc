#include "storage/schema.h"

#include <array>

#include "storage/heads.h"

namespace hone::storage {
namespace {

constexpr std::string_view kApplicationId = "1215262309";  // "Hone" in ASCII.

// `record` holds a row's meaning, as a message of hone.v1. The other columns repeat it for people.
constexpr const char* kFirstSchema = R"sql(
CREATE TABLE verdicts (
  key TEXT NOT NULL,
  revision INTEGER NOT NULL,
  operation TEXT NOT NULL,
  problem TEXT NOT NULL,
  device TEXT NOT NULL,
  strategy TEXT NOT NULL,
  time_us REAL NOT NULL,
  default_time_us REAL,
  level TEXT NOT NULL,
  incomplete INTEGER NOT NULL,
  created TEXT NOT NULL,
  requested_by TEXT NOT NULL,
  node TEXT NOT NULL,
  pinned INTEGER NOT NULL,
  used INTEGER NOT NULL,
  record BLOB NOT NULL,
  checksum TEXT NOT NULL,
  PRIMARY KEY (key, revision));
CREATE TABLE trials (
  key TEXT NOT NULL,
  strategy TEXT NOT NULL,
  time_us REAL,
  failure TEXT,
  cause TEXT,
  record BLOB NOT NULL,
  checksum TEXT NOT NULL,
  PRIMARY KEY (key, strategy));
CREATE TABLE plans (key TEXT PRIMARY KEY, record BLOB NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE modules (hash TEXT PRIMARY KEY, image BLOB NOT NULL);
CREATE TABLE recipes (recipe TEXT PRIMARY KEY, hash TEXT NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE quarantine (
  origin TEXT NOT NULL,
  name TEXT,
  content BLOB,
  moved TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
)sql";

// See heads.h. Counting a million rows would take as long as the rest of a daemon's start.
constexpr const char* kHeads = R"sql(
CREATE TABLE heads (
  key TEXT PRIMARY KEY,
  revision INTEGER NOT NULL,
  form INTEGER NOT NULL,
  setting INTEGER NOT NULL,
  sizes BLOB NOT NULL,
  pinned INTEGER NOT NULL,
  used INTEGER NOT NULL,
  record BLOB NOT NULL,
  checksum TEXT NOT NULL);
CREATE INDEX heads_by_form ON heads (form, setting, sizes, key);
CREATE INDEX heads_by_use ON heads (pinned, used);
CREATE TRIGGER verdict_removed AFTER DELETE ON verdicts
  BEGIN DELETE FROM heads WHERE key = old.key AND revision = old.revision; END;
CREATE TABLE tally (keys INTEGER NOT NULL);
INSERT INTO tally VALUES (0);
CREATE TRIGGER head_added AFTER INSERT ON heads BEGIN UPDATE tally SET keys = keys + 1; END;
CREATE TRIGGER head_removed AFTER DELETE ON heads BEGIN UPDATE tally SET keys = keys - 1; END;
)sql";

}  // namespace

std::span<const char* const> Migrations() {
  static constexpr std::array kMigrations = {kFirstSchema, kHeads};
  return kMigrations;
}

StatusOr<size_t> VersionOf(Database& database, std::span<const char* const> migrations) {
  HONE_ASSIGN_OR_RETURN(const std::string application, database.Value("PRAGMA application_id"));
  HONE_ASSIGN_OR_RETURN(const std::string tables,
                        database.Value("SELECT count(*) FROM sqlite_master"));
  if (application == "0" && tables == "0") return 0;
  if (application != kApplicationId) {
    return absl::OutOfRangeError("it is another program's database; choose another path");
  }
  size_t version = 0;
  HONE_RETURN_IF_ERROR(
      database.Run("PRAGMA user_version", {}, [&](const Row& row) { version = row.Integer(0); }));
  if (version > migrations.size()) {
    return Error(Code::kOutOfRange,
                 "it is from a newer Hone, with version {} where this one reads up to {}; upgrade, "
                 "or choose another path",
                 version, migrations.size());
  }
  return version;
}

Status Migrate(Database& database, std::span<const char* const> migrations) {
  HONE_ASSIGN_OR_RETURN(const size_t version, VersionOf(database, migrations));
  if (version == migrations.size()) return OkStatus();
  return database.Transaction([&] {
    for (const char* script : migrations.subspan(version))
      HONE_RETURN_IF_ERROR(database.Script(script));
    HONE_RETURN_IF_ERROR(RenewAllHeads(database));
    return database.Script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                       kApplicationId, migrations.size()));
  });
}

}  // namespace hone::storage
