#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "base/status.h"
#include "client/cpp/lease/fatal_signal_hook.h"
#include "client/cpp/transport/pending_call.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone::internal {

using ChooseCall = grpc::ClientReaderWriter<v1::ChooseRequest, v1::ChooseResponse>;

// Does a step of the call that may block. False if the thread is interrupted.
using AwaitStep = std::function<bool(const std::function<void()>&)>;

inline Status LeaseEnded() { return absl::AbortedError("the lease has ended"); }

// The client's side of one assignment of a lease. While it lives, another thread sends heartbeats,
// and the daemon is told if a signal ends the process. Make and destroy it on the thread that
// measures.
class HeldLease {
 public:
  // `call` and `await` must outlive it.
  HeldLease(ChooseCall& call, const AwaitStep& await, Seconds heartbeat);

  // Asks whether the strategy may run now. Fails with LeaseEnded, or if the thread is interrupted.
  StatusOr<v1::Clearance> Clear(const v1::Strategy& strategy);

  // Each of these ends the assignment. After a fault, the candidate that is running is to blame.
  void Report(v1::Report report);
  void Release(bool after_fault = false);

 private:
  bool Send(const v1::ChooseRequest& request, bool last);
  void Beat(Seconds every, const std::stop_token& stop);

  ChooseCall& call_;
  const AwaitStep& await_;
  std::atomic<Clock::time_point> running_since_ = Clock::now();
  std::mutex mutex_;  // Guards over_, and writing.
  bool over_ = false;
  std::jthread heart_;
  // The daemon cannot see why a process has ended.
  const FatalSignalHook signal_hook_{
      [this](FatalSignalHook::Cause cause) { Release(cause == FatalSignalHook::Cause::kFault); }};
  const LeaseScope scope_{[this] { Release(); }};
};

}  // namespace hone::internal
