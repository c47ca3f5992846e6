#include "server/artifacts/artifact_cache.h"

#include <algorithm>

namespace hone::server {
namespace {

constexpr std::chrono::milliseconds kLeaverCheckEvery(50);
constexpr std::chrono::milliseconds kLeaseTriedEvery(200);
constexpr double kLongestPatience = 3600;

}  // namespace

// The right to make one artifact. A deposit ends it too.
class ArtifactCache::Claim {
 public:
  Claim(ArtifactCache& cache, std::string id, Seconds patience, const Caller& caller)
      : cache_(cache), id_(std::move(id)), patience_(patience), caller_(caller) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  ~Claim() {
    const std::lock_guard lock(cache_.mutex_);
    if (IsHeld()) cache_.claims_.erase(id_);
    cache_.released_.notify_all();
  }

  // These return false if the patience or the caller has run out first.
  bool TakeOnNode() {
    std::unique_lock lock(cache_.mutex_);
    while (!cache_.claims_.emplace(id_, this).second) {
      if (HasGivenUp()) return false;
      cache_.released_.wait_for(lock, kLeaverCheckEvery);
    }
    return true;
  }

  bool TakeInFleet(const TakeLease& take_lease) {
    StatusOr<std::shared_ptr<void>> lease;
    while (!(lease = take_lease(id_)).ok()) {
      if (HasGivenUp()) return false;
      std::this_thread::sleep_for(kLeaseTriedEvery);
    }
    const std::lock_guard lock(cache_.mutex_);
    lease_ = *std::move(lease);
    return true;
  }

  void Hold() {
    std::unique_lock lock(cache_.mutex_);
    while (IsHeld() && !caller_.has_left()) cache_.released_.wait_for(lock, kLeaverCheckEvery);
  }

  // Needs the cache's mutex.
  std::shared_ptr<void> HandOverLease() { return std::move(lease_); }

 private:
  bool HasGivenUp() const { return Clock::now() - start_ > patience_ || caller_.has_left(); }

  bool IsHeld() const {
    const auto held = cache_.claims_.find(id_);
    return held != cache_.claims_.end() && held->second == this;
  }

  ArtifactCache& cache_;
  const std::string id_;
  const Seconds patience_;
  const Caller& caller_;
  const Clock::time_point start_ = Clock::now();
  std::shared_ptr<void> lease_;
};

Status ArtifactCache::Obtain(const v1::ObtainRequest& request, const Caller& caller,
                             const TakeLease& take_lease, const Reply& reply) {
  v1::Artifact wanted;
  wanted.set_key(request.key());
  wanted.set_owner(caller.user.name);
  const std::string id = IdOf(wanted);
  std::optional<v1::Artifact> found = local_.Find(id).value_or(std::nullopt);
  if (!found && !request.held()) {
    Claim claim(*this, id, Seconds(std::min(request.patience_seconds(), kLongestPatience)), caller);
    bool claimed = request.patience_seconds() > 0 && caller.user.role >= Role::kTune &&
                   local_.has_folder() && claim.TakeOnNode();
    found = FindHereOrInFleet(id);
    if (!found && claimed) {
      claimed = claim.TakeInFleet(take_lease);
      found = FindHereOrInFleet(id);  // The lease's last holder may have made it.
    }
    if (!found && claimed) {
      v1::ObtainResponse response;
      response.set_claimed(true);
      if (reply(response)) claim.Hold();
      return OkStatus();
    }
  }
  if (!found) return absl::NotFoundError("no such artifact is stored");
  local_.Touch(id);
  return Send(*found, !request.held(), reply);
}

Status ArtifactCache::Deposit(const v1::Artifact& artifact, const Content& content) {
  HONE_RETURN_IF_ERROR(CheckArtifact(artifact));
  HONE_RETURN_IF_ERROR(local_.Write(artifact, content));
  const std::string id = IdOf(artifact);
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.extract(id);
  sync_.Publish(id, claim ? claim.mapped()->HandOverLease() : nullptr);
  released_.notify_all();
  return OkStatus();
}

std::optional<v1::Artifact> ArtifactCache::FindHereOrInFleet(const std::string& id) {
  if (auto found = local_.Find(id).value_or(std::nullopt)) return found;
  sync_.Fetch(id);
  return local_.Find(id).value_or(std::nullopt);
}

Status ArtifactCache::Send(const v1::Artifact& artifact, bool with_content, const Reply& reply) {
  v1::ObtainResponse response;
  *response.mutable_artifact() = artifact;
  if (!reply(response) || !with_content) return OkStatus();
  return local_.Read(artifact, [&](std::string_view piece) {
    response.set_data(std::string(piece));
    return reply(response) ? OkStatus() : absl::CancelledError("the caller has left");
  });
}

}  // namespace hone::server
