#pragma once

#include <map>
#include <mutex>

#include "hone/v1/messages.pb.h"
#include "server/access/user.h"
#include "server/worker/shared_tensors.h"

namespace hone::server {

// A tensor that stays in the daemon. It never changes; a call that has begun with it can finish.
struct Resident {
  uint64_t id;  // Never used again, so that a worker's copy cannot be stale.
  v1::Tensor tensor;
  SharedTensors memory;
  std::string owner;
  bool shared;

  // Whoever can compute with a tensor can read it.
  bool Serves(const User& user) const {
    return shared || owner == user.name || user.role == Role::kAdmin;
  }
  std::span<char> bytes() const { return memory.tensors().front(); }
};
using ResidentPtr = std::shared_ptr<const Resident>;

// The resident tensors by name, in the host's memory. Thread-safe.
class Residents {
 public:
  static constexpr size_t kMost = 256;  // Each takes a descriptor.

  explicit Residents(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Room for a tensor, which the caller fills and then gives to Keep.
  StatusOr<ResidentPtr> Begin(const v1::Resident& wanted, const User& user);
  Status Keep(const std::string& name, ResidentPtr resident, const User& user);

  // These fail with kNotFound, or with kPermissionDenied.
  StatusOr<ResidentPtr> Find(const std::string& name, const User& user) const;
  Status Drop(const std::string& name, const User& user);

  v1::ListResidentsResponse List(const User& user) const;
  std::vector<uint64_t> Ids() const;

 private:
  // These need mutex_.
  Status CheckRoom(const std::string& name, int64_t bytes) const;
  Status CheckOwner(const std::string& name, const User& user) const;

  const int64_t max_bytes_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::map<std::string, ResidentPtr> kept_;
  uint64_t last_id_ = 0;
};

}  // namespace hone::server
