// The client's side of a Choose call.
#include <condition_variable>
#include <thread>

#include "base/numbers.h"
#include "client/cpp/channel.h"
#include "client/cpp/last_words.h"

namespace hone {
namespace {

using ChooseCall = grpc::ClientReaderWriter<v1::ChooseRequest, v1::ChooseResponse>;

Status LeaseEnded() { return absl::AbortedError("the lease has ended"); }

// One assignment of a lease. While it lives, heartbeats go out, and it is its thread's lease.
class HeldLease {
 public:
  HeldLease(ChooseCall& call, Seconds heartbeat)
      : call_(call),
        outer_(std::exchange(Current(), this)),
        heart_([this, heartbeat](const std::stop_token& stop) { Beat(heartbeat, stop); }) {}
  ~HeldLease() { Current() = outer_; }
  HeldLease(const HeldLease&) = delete;
  HeldLease& operator=(const HeldLease&) = delete;

  static HeldLease*& Current() {
    thread_local HeldLease* current = nullptr;
    return current;
  }

  StatusOr<v1::Clearance> Clear(const v1::Strategy& strategy) {
    v1::ChooseRequest request;
    *request.mutable_run() = strategy;
    v1::ChooseResponse response;
    if (!Send(request, false) || !call_.Read(&response) || !response.has_clearance())
      return LeaseEnded();
    return response.clearance();
  }

  void Report(v1::Report report) {
    v1::ChooseRequest request;
    *request.mutable_report() = std::move(report);
    Send(request, true);
  }

  // After a fault, the candidate that is running is to blame.
  void Release(bool after_fault = false) {
    v1::ChooseRequest request;
    *(after_fault ? request.mutable_fault() : request.mutable_release()) = {};
    Send(request, true);
  }

 private:
  bool Send(const v1::ChooseRequest& request, bool last) {
    const std::lock_guard lock(mutex_);
    const bool sent = !over_ && call_.Write(request);
    over_ = last || !sent;
    return sent;
  }

  void Beat(Seconds every, const std::stop_token& stop) {
    v1::ChooseRequest request;
    request.mutable_heartbeat();
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, every, [&] { return stop.stop_requested(); }) && !over_)
      over_ = !call_.Write(request);
  }

  ChooseCall& call_;
  HeldLease* const outer_;
  std::mutex mutex_;  // Guards over_, and writing.
  bool over_ = false;
  std::jthread heart_;
  // The daemon cannot see why a process has ended.
  const LastWords last_words_{
      [this](LastWords::Cause cause) { Release(cause == LastWords::Cause::kFault); }};
};

Status Carry(ChooseCall& call, const v1::Assignment& assignment,
             const Connection::Assigned& measure) {
  HeldLease lease(call, Seconds(std::max(assignment.heartbeat_seconds(), 1e-3)));
  StatusOr<v1::Report> report = measure(assignment, std::bind_front(&HeldLease::Clear, &lease));
  if (report.ok()) {
    lease.Report(*std::move(report));
    return OkStatus();
  }
  lease.Release(absl::IsInternal(report.status()));
  return report.status();
}

}  // namespace

void ReleaseLease() {
  if (HeldLease::Current() != nullptr && !IsForkedChild()) HeldLease::Current()->Release();
}

StatusOr<v1::Answer> Connection::Choose(const v1::Offer& offer, const Assigned& measure) const {
  const bool may_wait = !offer.candidates().empty();
  if (may_wait && !measure) return BadInput("an offer of candidates needs a way to measure them");
  if (channel_->offline() != nullptr && !may_wait) return channel_->offline()->Choose(offer);
  if (may_wait) ReleaseLease();
  v1::ChooseRequest request;
  *request.mutable_offer() = offer;
  v1::ChooseResponse response;
  Status ours;
  const Status theirs = channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    ours = OkStatus();
    const std::unique_ptr<ChooseCall> call = stub.Choose(&context);
    for (bool open = call->Write(request); open;) {
      const auto read = [&] { open = call->Read(&response); };
      if (!may_wait) {
        read();
      } else if (!Await(context, read)) {
        ours = absl::CancelledError("interrupted");
      }
      if (!open || !ours.ok() || !response.has_assignment()) continue;
      ours = Carry(*call, response.assignment(), measure);
    }
    const grpc::Status status = call->Finish();
    return ours.ok() || absl::IsAborted(ours) ? status : grpc::Status::OK;
  });
  if (!ours.ok() && !absl::IsAborted(ours)) return ours;
  HONE_RETURN_IF_ERROR(absl::IsCancelled(theirs) ? LeaseEnded() : theirs);
  return response.answer();
}

}  // namespace hone
