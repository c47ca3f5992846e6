#include "client/cpp/lease/held_lease.h"

#include <pthread.h>

#include "client/cpp/transport/waiting.h"

namespace hone::internal {

HeldLease::HeldLease(ChooseCall& call, const AwaitStep& await, Seconds heartbeat)
    : call_(call),
      await_(await),
      heart_([this, heartbeat](const std::stop_token& stop) { Beat(heartbeat, stop); }) {}

StatusOr<v1::Clearance> HeldLease::Clear(const v1::Strategy& strategy) {
  v1::ChooseRequest request;
  *request.mutable_run() = strategy;
  v1::ChooseResponse response;
  running_since_ = Clock::time_point::max();
  if (!Send(request, false)) return LeaseEnded();
  bool heard = false;
  if (!await_([&] { heard = call_.Read(&response); })) return Interrupted();
  if (!heard || !response.has_clearance()) return LeaseEnded();
  running_since_ = Clock::now();
  return response.clearance();
}

void HeldLease::Report(v1::Report report) {
  v1::ChooseRequest request;
  *request.mutable_report() = std::move(report);
  Send(request, true);
}

void HeldLease::Release(bool after_fault) {
  v1::ChooseRequest request;
  *(after_fault ? request.mutable_fault() : request.mutable_release()) = {};
  Send(request, true);
}

bool HeldLease::Send(const v1::ChooseRequest& request, bool last) {
  const std::lock_guard lock(mutex_);
  const bool sent = !over_ && call_.Write(request);
  over_ = last || !sent;
  return sent;
}

void HeldLease::Beat(Seconds every, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "hone-heartbeat");
  v1::ChooseRequest request;
  request.mutable_heartbeat();
  while (SleepFor(every, stop) && Send(request, false)) {
    if (PendingCall::AnyStuckSince(running_since_)) Release();
  }
}

}  // namespace hone::internal
