#include "config/address.h"

#include "base/hash.h"
#include "base/private_files.h"

namespace hone {

StatusOr<std::string> AddressOf(const Config& config) {
  return config.address.empty() ? SocketOfStore(config) : config.address;
}

StatusOr<std::string> SocketOfStore(const Config& config) {
  HONE_ASSIGN_OR_RETURN(const std::filesystem::path folder, PrivateFolder());
  return fmt::format("unix:{}/{:.16}{}.sock", folder.string(),
                     Hash(config.store.native() + config.enclosure.grant),
                     config.disable_cache ? "-memory" : "");
}

}  // namespace hone
