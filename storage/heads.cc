#include "storage/heads.h"

#include <endian.h>

#include <algorithm>
#include <bit>

namespace hone::storage {
namespace {

constexpr int kSizeBytes = 8;

// The highest byte comes first, so that an index orders them by their first size.
std::string Encoded(const auto& sizes) {
  std::string bytes;
  for (const uint64_t size : sizes) {
    const uint64_t word = htobe64(size);
    bytes.append(reinterpret_cast<const char*>(&word), kSizeBytes);
  }
  return bytes;
}

void Decode(std::string_view bytes, std::vector<int64_t>& sizes) {
  sizes.resize(bytes.size() / kSizeBytes);
  bytes.copy(reinterpret_cast<char*>(sizes.data()), sizes.size() * kSizeBytes);
  for (int64_t& size : sizes) size = static_cast<int64_t>(be64toh(size));
}

StatusOr<std::vector<std::string>> Keys(Database& database, std::string_view sql,
                                        std::initializer_list<SqlValue> parameters = {}) {
  std::vector<std::string> keys;
  HONE_RETURN_IF_ERROR(
      database.Run(sql, parameters, [&](const Row& row) { keys.emplace_back(row.Bytes(0)); }));
  return keys;
}

}  // namespace

bool Region::Holds(uint64_t its_setting, std::span<const int64_t> sizes) const {
  return !setting ||
         (its_setting == setting && std::ranges::equal(least, sizes, std::less_equal()) &&
          std::ranges::equal(sizes, most, std::less_equal()));
}

Status WriteHead(Database& database, const v1::Verdict& verdict, int64_t used) {
  const std::string& key = verdict.key().id();
  const std::string record = Serialised(HeadOf(verdict));
  const std::string sizes = Encoded(verdict.sizes());
  HONE_RETURN_IF_ERROR(
      database.Run("DELETE FROM heads WHERE key = ? AND revision <= ?", {key, verdict.revision()}));
  return database.Run("INSERT OR IGNORE INTO heads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      {key, verdict.revision(), std::bit_cast<int64_t>(Record::FormOf(verdict)),
                       std::bit_cast<int64_t>(Record::SettingOf(verdict.key())), Blob{sizes},
                       int64_t{verdict.has_pin()}, used, Blob{record}, Checksum(key, record)});
}

Status RenewHead(Database& database, const std::string& key) {
  HONE_RETURN_IF_ERROR(database.Run("DELETE FROM heads WHERE key = ?", {key}));
  Damages left_for_its_reader;
  HONE_ASSIGN_OR_RETURN(const VerdictPtr latest, ReadVerdict(database, key, left_for_its_reader));
  return latest ? WriteHead(database, latest->Whole(), latest->used()) : OkStatus();
}

Status RenewAllHeads(Database& database) {
  Damages left_for_their_readers;
  Status status;
  status.Update(ForEachRevision(database, left_for_their_readers,
                                [&](const v1::Verdict& verdict, std::string_view, int64_t used) {
                                  if (status.ok()) status = WriteHead(database, verdict, used);
                                }));
  return status;
}

Status ReadHeads(Database& database, Damages& damages,
                 const std::function<void(const v1::Verdict& head)>& visit) {
  v1::Verdict head;
  return database.Run("SELECT key, record, checksum, rowid FROM heads", {}, [&](const Row& row) {
    if (Parse(row, head)) {
      visit(head);
    } else {
      damages.push_back({Damage::Table::kHeads, row.Integer(3), std::string(row.Bytes(0))});
    }
  });
}

Status ReadMembers(Database& database, const Region& region,
                   const std::function<void(const Member&)>& visit) {
  std::vector<int64_t> sizes;
  const auto on_row = [&](const Row& row) {
    const auto setting = std::bit_cast<uint64_t>(row.Integer(1));
    Decode(row.Bytes(2), sizes);
    if (region.Holds(setting, sizes)) visit({row.Bytes(0), setting, sizes});
  };
  const auto form = std::bit_cast<int64_t>(region.form);
  const std::string select = "SELECT key, setting, sizes FROM heads WHERE form = ?";
  if (!region.setting) return database.Run(select, {form}, on_row);
  return database.Run(select + " AND setting = ? AND sizes BETWEEN ? AND ?",
                      {form, std::bit_cast<int64_t>(*region.setting), Blob{Encoded(region.least)},
                       Blob{Encoded(region.most)}},
                      on_row);
}

StatusOr<std::vector<std::string>> PinnedKeys(Database& database) {
  return Keys(database, "SELECT key FROM heads WHERE pinned = 1");
}

StatusOr<std::vector<std::string>> KeysUsedLast(Database& database, int64_t count) {
  return Keys(database, "SELECT key FROM heads WHERE pinned = 0 ORDER BY used DESC LIMIT ?",
              {count});
}

StatusOr<std::vector<std::string>> KeysUsedFirst(Database& database, int64_t count) {
  return Keys(database, "SELECT key FROM heads WHERE pinned = 0 ORDER BY used LIMIT ?", {count});
}

StatusOr<int64_t> CountKeys(Database& database) {
  int64_t count = 0;
  HONE_RETURN_IF_ERROR(
      database.Run("SELECT keys FROM tally", {}, [&](const Row& row) { count = row.Integer(0); }));
  return count;
}

}  // namespace hone::storage
