// The table `heads` has a short row for each key's latest verdict. It lets a store list, rank and
// count its verdicts without reading them, and is rebuilt from them where it is damaged.
#pragma once

#include <optional>
#include <span>

#include "storage/tables.h"

namespace hone::storage {

// The verdicts of one Record::form, or those of them that have a setting and lie between two sizes.
struct Region {
  uint64_t form;
  std::optional<uint64_t> setting = {};
  std::vector<int64_t> least = {};
  std::vector<int64_t> most = {};

  bool Holds(uint64_t its_setting, std::span<const int64_t> sizes) const;
};

// A verdict in a region. The views last as long as the call that gives it.
struct Member {
  std::string_view key;
  uint64_t setting;
  std::span<const int64_t> sizes;
};

// It has no effect if the key has a later revision's.
Status WriteHead(Database& database, const v1::Verdict& verdict, int64_t used);

// From the key's latest sound revision, if it has one.
Status RenewHead(Database& database, const std::string& key);
Status RenewAllHeads(Database& database);

Status ReadHeads(Database& database, Damages& damages,
                 const std::function<void(const v1::Verdict& head)>& visit);

// These are not checked, so they only point to the verdicts.
Status ReadMembers(Database& database, const Region& region,
                   const std::function<void(const Member&)>& visit);
StatusOr<std::vector<std::string>> PinnedKeys(Database& database);
StatusOr<std::vector<std::string>> KeysUsedLast(Database& database, int64_t count);
StatusOr<std::vector<std::string>> KeysUsedFirst(Database& database, int64_t count);  // No pins.

StatusOr<int64_t> CountKeys(Database& database);

}  // namespace hone::storage
