#include "server/artifacts/exchange.h"

#include <algorithm>

namespace hone {
namespace {

constexpr std::chrono::milliseconds kLeaverCheckEvery(50);
constexpr std::chrono::milliseconds kLeaseTriedEvery(200);
constexpr double kLongestPatience = 3600;

}  // namespace

// The right to make one artifact. A deposit ends it too.
class Exchange::Claim {
 public:
  Claim(Exchange& exchange, std::string id, Seconds patience, const Caller& caller)
      : exchange_(exchange), id_(std::move(id)), patience_(patience), caller_(caller) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  ~Claim() {
    const std::lock_guard lock(exchange_.mutex_);
    if (IsHeld()) exchange_.claims_.erase(id_);
    exchange_.released_.notify_all();
  }

  // These return false if the patience or the caller has run out first.
  bool TakeOnNode() {
    std::unique_lock lock(exchange_.mutex_);
    while (!exchange_.claims_.emplace(id_, this).second) {
      if (HasGivenUp()) return false;
      exchange_.released_.wait_for(lock, kLeaverCheckEvery);
    }
    return true;
  }

  bool TakeInFleet(const TakeLease& take_lease) {
    StatusOr<std::shared_ptr<void>> lease;
    while (!(lease = take_lease(id_)).ok()) {
      if (HasGivenUp()) return false;
      std::this_thread::sleep_for(kLeaseTriedEvery);
    }
    const std::lock_guard lock(exchange_.mutex_);
    lease_ = *std::move(lease);
    return true;
  }

  void Hold() {
    std::unique_lock lock(exchange_.mutex_);
    while (IsHeld() && !caller_.has_left()) exchange_.released_.wait_for(lock, kLeaverCheckEvery);
  }

  // Needs the exchange's mutex.
  std::shared_ptr<void> HandOverLease() { return std::move(lease_); }

 private:
  bool HasGivenUp() const { return Clock::now() - start_ > patience_ || caller_.has_left(); }

  bool IsHeld() const {
    const auto held = exchange_.claims_.find(id_);
    return held != exchange_.claims_.end() && held->second == this;
  }

  Exchange& exchange_;
  const std::string id_;
  const Seconds patience_;
  const Caller& caller_;
  const Clock::time_point start_ = Clock::now();
  std::shared_ptr<void> lease_;
};

Status Exchange::Obtain(const v1::ObtainRequest& request, const Caller& caller,
                        const TakeLease& take_lease, const Reply& reply) {
  v1::Artifact wanted;
  wanted.set_key(request.key());
  wanted.set_owner(caller.user.name);
  const std::string id = IdOf(wanted);
  std::optional<v1::Artifact> found = stock_.Find(id).value_or(std::nullopt);
  if (!found && !request.held()) {
    Claim claim(*this, id, Seconds(std::min(request.patience_seconds(), kLongestPatience)), caller);
    bool claimed = request.patience_seconds() > 0 && caller.user.role >= Role::kTune &&
                   stock_.has_folder() && claim.TakeOnNode();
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
  stock_.Touch(id);
  return Send(*found, !request.held(), reply);
}

Status Exchange::Deposit(const v1::Artifact& artifact, const Content& content) {
  HONE_RETURN_IF_ERROR(CheckArtifact(artifact));
  HONE_RETURN_IF_ERROR(stock_.Write(artifact, content));
  const std::string id = IdOf(artifact);
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.extract(id);
  depot_.Publish(id, claim ? claim.mapped()->HandOverLease() : nullptr);
  released_.notify_all();
  return OkStatus();
}

std::optional<v1::Artifact> Exchange::FindHereOrInFleet(const std::string& id) {
  if (auto found = stock_.Find(id).value_or(std::nullopt)) return found;
  depot_.Fetch(id);
  return stock_.Find(id).value_or(std::nullopt);
}

Status Exchange::Send(const v1::Artifact& artifact, bool with_content, const Reply& reply) {
  v1::ObtainResponse response;
  *response.mutable_artifact() = artifact;
  if (!reply(response) || !with_content) return OkStatus();
  return stock_.Read(artifact, [&](std::string_view piece) {
    response.set_data(std::string(piece));
    return reply(response) ? OkStatus() : absl::CancelledError("the caller has left");
  });
}

}  // namespace hone
