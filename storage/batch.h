#pragma once

#include "storage/tables.h"

namespace hone::storage {

// What a store has yet to write, in one transaction.
struct Batch {
  struct Change {
    std::string key;
    VerdictPtr verdict;  // Null to forget the key.
    std::shared_ptr<const v1::Finished> finished = {};
  };

  Damages damages;
  std::vector<std::pair<std::string, std::string>> modules;  // Recipe and image.
  std::vector<std::pair<std::string, v1::Trial>> trials;     // By key.
  std::vector<Change> changes;

  size_t size() const { return damages.size() + modules.size() + trials.size() + changes.size(); }
  Status WriteTo(Database& database) const;

  // `written` is a copy from before more was added.
  void RemoveFirst(const Batch& written);
};

}  // namespace hone::storage
