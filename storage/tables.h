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
  enum class Table { kVerdicts, kTrials, kPlans, kModules, kRecipes };

  Table table;
  int64_t rowid;
  std::string name;

  std::string_view table_name() const;
};
using Damages = std::vector<Damage>;

// Moves the row's content to the table `quarantine`.
Status SetAside(Database& database, const Damage& damage);

// `used` is as in Record.
Status WriteVerdict(Database& database, const v1::Verdict& verdict, int64_t used);
Status WriteUse(Database& database, const Record& verdict);

// Each key's latest sound revision.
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
