// Messages into rows, and back. SQLite's own check misses changed values, so every row is checked
// against a checksum as it is read.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/v1/verdict.pb.h"
#include "storage/database.h"

namespace hone {

// A row that failed its check. Readers add these to a list, and return the sound rows.
struct Damage {
  enum class Table { kVerdicts, kTrials, kModules, kRecipes };

  Table table;
  int64_t rowid;
  std::string name;

  std::string_view table_name() const;
};
using Damages = std::vector<Damage>;

// Moves the row's content to the table `quarantine`.
Status SetAside(Database& database, const Damage& damage);

Status WriteVerdict(Database& database, const v1::Verdict& verdict);
StatusOr<std::vector<v1::Verdict>> ReadVerdicts(Database& database, Damages& damages);

// A strategy's trial replaces its earlier one.
Status WriteTrial(Database& database, const std::string& key, const v1::Trial& trial);
StatusOr<std::vector<v1::Trial>> ReadTrials(Database& database, const std::string& key,
                                            Damages& damages);

// A recipe names all that went into a module: source, constants, compiler and target.
Status WriteModule(Database& database, const std::string& recipe, const std::string& image);
StatusOr<std::map<std::string, std::string>> ReadRecipes(Database& database, Damages& damages);
StatusOr<std::string> ReadModule(Database& database, const std::string& hash, Damages& damages);

}  // namespace hone
