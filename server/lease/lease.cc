#include "server/lease/lease.h"

#include <absl/cleanup/cleanup.h>

namespace hone::server {

StatusOr<v1::ChooseRequest> Lease::Exchange(const v1::ChooseResponse& message, Seconds patience) {
  const std::lock_guard lock(using_stream_);
  const Clock::time_point start = heard_ = Clock::now();
  const absl::Cleanup done = [&] { heard_ = kNever; };
  if (revoked_ || !stream_.write(message)) return absl::AbortedError("its holder has left");

  for (v1::ChooseRequest reply; stream_.read(reply); heard_ = Clock::now()) {
    if (stopping_.IsSet()) return Stopping();
    if (reply.has_release()) return absl::AbortedError("its holder has released it");
    if (reply.has_fault()) return absl::InternalError("it crashed");
    if (!reply.has_heartbeat()) return reply;
    if (Clock::now() - start > patience)
      return Error(Code::kDeadlineExceeded, "it ran for more than {:g} s", patience.count());
  }
  if (stopping_.IsSet()) return Stopping();
  return revoked_ ? Error(Code::kAborted, "its holder was silent for {:g} s", timeout_.count())
                  : absl::UnavailableError("its process ended");
}

void Lease::Watch() {
  if (Clock::now() - heard_.load() < timeout_) return;
  revoked_ = true;
  stream_.cancel();
}

// An Exchange is under way only if the call has been cancelled, and so it is about to end.
void Lease::Revoke() {
  const std::lock_guard lock(using_stream_);
  revoked_ = true;
}

}  // namespace hone::server
