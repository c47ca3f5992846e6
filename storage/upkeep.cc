#include "storage/upkeep.h"

#include <absl/cleanup/cleanup.h>

#include <random>

#include "base/private_files.h"

namespace hone::storage {

StatusOr<int64_t> BytesUsed(Database& database) {
  int64_t bytes = 0;
  HONE_RETURN_IF_ERROR(
      database.Run("SELECT (page_count - freelist_count) * page_size "
                   "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                   {}, [&](const Row& row) { bytes = row.Integer(0); }));
  return bytes;
}

StatusOr<std::vector<std::string>> DropOldestRemakeable(Database& database) {
  std::vector<std::string> recipes;
  HONE_RETURN_IF_ERROR(database.Transaction([&] {
    for (const auto& [table, condition] : {std::pair("modules", "true"),
                                           {"quarantine", "true"},
                                           {"trials", "key NOT IN (SELECT key FROM verdicts)"}}) {
      HONE_RETURN_IF_ERROR(database.Run(
          fmt::format("DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE {1} ORDER BY "
                      "rowid LIMIT (SELECT (count(*) + 9) / 10 FROM {0} WHERE {1}))",
                      table, condition)));
    }
    return database.Run(
        "DELETE FROM recipes WHERE hash NOT IN (SELECT hash FROM modules) RETURNING recipe", {},
        [&](const Row& row) { recipes.emplace_back(row.Bytes(0)); });
  }));
  return recipes;
}

Status Shrink(Database& database) {
  return database.Script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)");
}

Status CopyDatabase(const std::filesystem::path& path, const Sink& sink) {
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kRead));
  const std::string copy = fmt::format("{}.{:08x}.backup", path.string(), std::random_device()());
  const absl::Cleanup remove = [&] { std::remove(copy.c_str()); };
  HONE_RETURN_IF_ERROR(CreatePrivateFile(copy));
  HONE_RETURN_IF_ERROR(Within("cannot copy the store within its folder, so export a bundle instead",
                              database.Run("VACUUM INTO ?", {copy})));
  return CopyFile(copy, sink);
}

}  // namespace hone::storage
