// The client's side of a Choose call.
#include "client/cpp/lease/lease.h"

#include <algorithm>
#include <thread>

#include "client/cpp/lease/fatal_signal_hook.h"
#include "client/cpp/transport/channel.h"

namespace hone {
namespace {

using ChooseCall = grpc::ClientReaderWriter<v1::ChooseRequest, v1::ChooseResponse>;

// Does a step of the call that may block. False if the thread is interrupted.
using AwaitStep = std::function<bool(const std::function<void()>&)>;

// Most runs are over sooner, so a thread that has nothing to do with them seldom ends a lease.
constexpr std::chrono::seconds kStuckAfter(1);

Status LeaseEnded() { return absl::AbortedError("the lease has ended"); }

// Those of the whole process.
struct PendingCalls {
  static PendingCalls& Get() {
    static auto* const kCalls = new PendingCalls;
    return *kCalls;
  }

  bool AnyStuckSince(Clock::time_point since) {
    const Clock::time_point latest = Clock::now() - kStuckAfter;
    const std::lock_guard lock(mutex);
    return std::ranges::any_of(starts,
                               [&](auto start) { return since <= start && start < latest; });
  }

  ForkSafeMutex mutex;
  std::list<Clock::time_point> starts;  // Guarded by mutex.
};

// One assignment of a lease. While it lives, heartbeats go out, and it is its thread's lease.
class HeldLease {
 public:
  HeldLease(ChooseCall& call, const AwaitStep& await, Seconds heartbeat)
      : call_(call),
        await_(await),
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
    running_since_ = Clock::time_point::max();
    if (!Send(request, false)) return LeaseEnded();
    bool heard = false;
    if (!await_([&] { heard = call_.Read(&response); })) return Interrupted();
    if (!heard || !response.has_clearance()) return LeaseEnded();
    running_since_ = Clock::now();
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
    while (SleepFor(every, stop) && Send(request, false)) {
      if (PendingCalls::Get().AnyStuckSince(running_since_)) Release();
    }
  }

  ChooseCall& call_;
  const AwaitStep& await_;
  HeldLease* const outer_;
  std::atomic<Clock::time_point> running_since_ = Clock::now();
  std::mutex mutex_;  // Guards over_, and writing.
  bool over_ = false;
  std::jthread heart_;
  // The daemon cannot see why a process has ended.
  const FatalSignalHook signal_hook_{
      [this](FatalSignalHook::Cause cause) { Release(cause == FatalSignalHook::Cause::kFault); }};
};

Status Carry(ChooseCall& call, const AwaitStep& await, const v1::Assignment& assignment,
             const Connection::Assigned& measure) {
  HeldLease lease(call, await, Seconds(std::clamp(assignment.heartbeat_seconds(), 1e-3, 0.25)));
  StatusOr<v1::Report> report = measure(assignment, std::bind_front(&HeldLease::Clear, &lease));
  if (report.ok()) {
    lease.Report(*std::move(report));
    return OkStatus();
  }
  lease.Release(absl::IsInternal(report.status()));
  return report.status();
}

// With no candidates there is no lease, and the one reply is the answer.
StatusOr<v1::Answer> LookUp(auto& channel, const v1::ChooseRequest& request) {
  v1::ChooseResponse response;
  HONE_RETURN_IF_ERROR(channel.CallInSteps([&](Stub& stub, Steps& steps) {
    Duplex call(steps, stub, &Stub::AsyncChoose);
    if (call.Write(request)) call.Read(&response);
    return call.Finish();
  }));
  return response.answer();
}

}  // namespace

void ReleaseLease() {
  if (HeldLease::Current() != nullptr && !IsForkedChild()) HeldLease::Current()->Release();
}

PendingCall::PendingCall(Wait wait) {
  if (wait == Wait::kLikely) ReleaseLease();
  PendingCalls& calls = PendingCalls::Get();
  const std::lock_guard lock(calls.mutex);
  place_ = calls.starts.insert(calls.starts.end(), Clock::now());
}

PendingCall::~PendingCall() {
  PendingCalls& calls = PendingCalls::Get();
  const std::lock_guard lock(calls.mutex);
  calls.starts.erase(place_);
}

StatusOr<v1::Answer> Connection::Choose(const v1::Offer& offer, const Assigned& measure) const {
  v1::ChooseRequest request;
  *request.mutable_offer() = offer;
  if (offer.candidates().empty())
    return channel_->offline() != nullptr ? channel_->offline()->Choose(offer)
                                          : LookUp(*channel_, request);
  if (!measure) return BadInput("an offer of candidates needs a way to measure them");
  ReleaseLease();
  v1::ChooseResponse response;
  Status ours;
  const Status theirs = channel_->Converse([&](Stub& stub, grpc::ClientContext& context) {
    ours = OkStatus();
    const AwaitStep await = std::bind_front(&Channel::Await, channel_.get(), std::ref(context));
    std::unique_ptr<ChooseCall> call;
    for (bool open = true; open;) {
      const auto read = [&] {
        if (!call) {
          call = stub.Choose(&context);
          call->Write(request);  // If this fails, so does the read.
        }
        open = call->Read(&response);
      };
      if (!await(read)) ours = Interrupted();
      if (!open || !ours.ok() || !response.has_assignment()) continue;
      ours = Carry(*call, await, response.assignment(), measure);
    }
    const grpc::Status status = call->Finish();
    return ours.ok() || absl::IsAborted(ours) ? status : grpc::Status::OK;
  });
  if (!ours.ok() && !absl::IsAborted(ours)) return ours;
  HONE_RETURN_IF_ERROR(absl::IsCancelled(theirs) && theirs != Interrupted() ? LeaseEnded()
                                                                            : theirs);
  return response.answer();
}

}  // namespace hone
