// Keeping a store's file within bounds.
#pragma once

#include <vector>

#include "base/files.h"
#include "storage/database.h"

namespace hone::storage {

// What the tables take, without the free pages.
StatusOr<int64_t> BytesUsed(Database& database);

// Removes the oldest tenth of the modules, of the quarantine, and of the trials that led to no
// verdict. Returns the recipes that went with them.
StatusOr<std::vector<std::string>> DropOldestRemakeable(Database& database);

// Gives the free pages back to the file system.
Status Shrink(Database& database);

// Gives the sink a copy of the database at `path` as it is at one moment. Its writer goes on.
Status CopyDatabase(const std::filesystem::path& path, const Sink& sink);

}  // namespace hone::storage
