// Lets the daemons of one user's jobs and containers name the same store.
//
// A store has one writer. The first daemon takes it, and each of the others takes a stand-in beside
// it, which begins as a copy. From then on all share their verdicts through their fleet, or else
// through a folder beside the store, and their pins through a bundle. None depends on another.
#pragma once

#include "config/config.h"
#include "server/log/log.h"
#include "storage/store.h"

namespace hone::server {

// Opens the store. With `may_stand_in`, it opens the first free stand-in if a daemon of another
// enclosure has that. `address` is what a daemon that is refused is told.
StatusOr<std::unique_ptr<storage::Store>> OpenStoreOrStandIn(const Config& config,
                                                             bool may_stand_in,
                                                             const std::string& address,
                                                             const Log& log);

// Whether the store has ever had a stand-in. One on a network always has.
bool HasStandIns(const Config& config);

// Whether its fleet is only the folder through which those share. They are then one store to their
// user, who expects to list and export all that is there.
bool SharesOnlyWithStandIns(const Config& config);

// The bundle that then holds the pins of all who name it.
std::filesystem::path PinsFileOf(const Config& config);

}  // namespace hone::server
