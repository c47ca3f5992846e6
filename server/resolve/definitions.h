#pragma once

#include "server/access/user.h"
#include "server/worker/compute_resources.h"
#include "tuning/family/registry.h"

namespace hone::server {

// The operations that callers have defined lately, by id. Thread-safe.
class Definitions {
 public:
  static constexpr size_t kMaxBytes = 512 << 20;  // Of one.

  struct Entry {
    std::shared_ptr<const Family> family;
    std::map<std::string, std::string> versions;  // Of the compilers that it needs, by name.
  };

  // What `resources` refers to must outlive this.
  Definitions(const Config& config, Registry::Definer definer, const ComputeResources& resources);

  // Returns its id, which serves only this user. `may_compile` can refuse code for the host's
  // compilers.
  StatusOr<std::string> Add(const std::string& serialised, const User& user,
                            const std::function<Status()>& may_compile);

  StatusOr<Entry> Find(const std::string& id, const User& user) const;

 private:
  StatusOr<std::string> VersionOf(const FamilyCode& code, v1::Compiler compiler);

  const Registry::Definer definer_;
  const ComputeResources resources_;
  const Confining confine_;
  const bool allow_host_code_;
  std::once_flag warned_;

  mutable std::mutex mutex_;  // Guards the rest.
  mutable LruCache<Entry> entries_;
  std::map<v1::Compiler, std::string> versions_;
};

}  // namespace hone::server
