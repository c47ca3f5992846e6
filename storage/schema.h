#pragma once

#include <span>

#include "storage/database.h"

namespace hone::storage {

// Script i takes a store from version i to version i + 1. A released script never changes.
std::span<const char* const> Migrations();

// The store's version; 0 for a new file. It only reads. Fails with kOutOfRange if the file is from
// a later Hone or another program, and must be left alone.
StatusOr<size_t> VersionOf(Database& database,
                           std::span<const char* const> migrations = Migrations());

// Brings the store up to date, in one transaction.
Status Migrate(Database& database, std::span<const char* const> migrations = Migrations());

}  // namespace hone::storage
