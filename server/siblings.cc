#include "server/siblings.h"

#include <unistd.h>

#include "base/private_files.h"

namespace hone::server {
namespace {

const std::filesystem::path& NamedStoreOf(const Config& config) {
  return config.network_store.empty() ? config.store : config.network_store;
}

}  // namespace

StatusOr<std::unique_ptr<storage::Store>> OpenStoreOrStandIn(const Config& config,
                                                             bool may_stand_in,
                                                             const std::string& address,
                                                             const Log& log) {
  const std::string mark = MarkOf(config.enclosure);
  storage::StoreOptions options{
      .path = config.disable_cache ? "" : config.store,
      .owner = fmt::format("honed, process {}, at {}{}", getpid(), address, mark),
      .warn = [log](const std::string& message) { log.Warn(message); },
      .max_bytes = config.max_cache_mib << 20,
      .original = config.network_store,
      .holds_all = config.frozen};  // InheritedVerdicts then follows them all.
  for (int number = 1;; ++number) {
    StatusOr<std::unique_ptr<storage::Store>> store = storage::Store::Open(options);
    if (!may_stand_in || !absl::IsAlreadyExists(store.status()) ||
        MessageOf(store.status()).find(mark) != std::string::npos)
      return store;
    HONE_RETURN_IF_ERROR(CreatePrivateFolder(PinsFileOf(config).parent_path()));
    options.path = fmt::format("{}.{}", config.store.string(), number);
    options.original = config.store;
  }
}

bool HasStandIns(const Config& config) {
  return !config.disable_cache && (!config.network_store.empty() ||
                                   access(PinsFileOf(config).parent_path().c_str(), F_OK) == 0);
}

bool SharesOnlyWithStandIns(const Config& config) {
  return config.fleet_folder == SharedFolderOf(NamedStoreOf(config));
}

std::filesystem::path PinsFileOf(const Config& config) {
  return NamedStoreOf(config).string() + ".pins/all.hone";
}

}  // namespace hone::server
