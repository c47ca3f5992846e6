// Messages into rows, and back. SQLite's own check misses changed values, so every row is checked
// against a checksum as it is read.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/v1/fleet.pb.h"
#include "storage/database.h"
#include "storage/record.h"

namespace hone::storage {

// A row that failed its check. Readers add these to a list, and return the sound rows.
struct Damage {
  enum class Table { kVerdicts, kHeads, kTrials, kPlans, kModules, kRecipes };

  Table table;
  int64_t rowid;
  std::string name;

  std::string_view table_name() const;
};
using Damages = std::vector<Damage>;

// The name is part of it, so that a sound record cannot pass for another row's.
std::string Checksum(std::string_view name, std::string_view content);

// Takes a row that starts with the name, the record and the checksum.
bool Parse(const Row& row, google::protobuf::Message& message);

// Moves the row's content to the table `quarantine`.
Status SetAside(Database& database, const Damage& damage);

// `used` is as in Record.
Status WriteVerdict(Database& database, const v1::Verdict& verdict, int64_t used);
Status WriteUse(Database& database, const Record& verdict);

// `record` is the verdict, serialised.
using VisitRevision =
    std::function<void(const v1::Verdict& verdict, std::string_view record, int64_t used)>;
Status ForEachRevision(Database& database, Damages& damages, const VisitRevision& visit);

// The key's latest sound revision, or null; and that of each key.
StatusOr<VerdictPtr> ReadVerdict(Database& database, const std::string& key, Damages& damages);
StatusOr<std::vector<VerdictPtr>> ReadVerdicts(Database& database, Damages& damages);

// They replace the key's earlier ones. Reading gives kNotFound if it has none.
Status WritePlans(Database& database, const std::string& key, const v1::Finished& finished);
StatusOr<v1::Finished> ReadPlans(Database& database, const std::string& key, Damages& damages);

// Its verdicts, trials and plans.
Status DeleteKey(Database& database, const std::string& key);

// A strategy's trial replaces its earlier one.
Status WriteTrial(Database& database, const std::string& key, const v1::Trial& trial);
StatusOr<std::vector<v1::Trial>> ReadTrials(Database& database, const std::string& key,
                                            Damages& damages);

// A recipe names all that went into a module: source, constants, compiler and target.
Status WriteModule(Database& database, const std::string& recipe, const std::string& image);
StatusOr<std::map<std::string, std::string>> ReadRecipes(Database& database, Damages& damages);
StatusOr<std::string> ReadModule(Database& database, const std::string& hash, Damages& damages);

}  // namespace hone::storage
