// A connection's calls of lease.proto.
#include <algorithm>

#include "client/cpp/connection/connection.h"
#include "client/cpp/connection/offline_bundle.h"
#include "client/cpp/lease/held_lease.h"
#include "client/cpp/transport/channel.h"
#include "client/cpp/transport/pending_call.h"

namespace hone {
namespace {

using internal::AwaitStep;
using internal::Channel;
using internal::ChooseCall;
using internal::Duplex;
using internal::HeldLease;
using internal::Interrupted;
using internal::LeaseEnded;
using internal::ReleaseLease;
using internal::Steps;
using internal::Stub;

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
StatusOr<v1::Answer> LookUp(Channel& channel, const v1::ChooseRequest& request) {
  v1::ChooseResponse response;
  HONE_RETURN_IF_ERROR(channel.CallInSteps([&](Stub& stub, Steps& steps) {
    Duplex call(steps, stub, &Stub::AsyncChoose);
    if (call.Write(request)) call.Read(&response);
    return call.Finish();
  }));
  return response.answer();
}

}  // namespace

StatusOr<v1::Answer> Connection::Choose(const v1::Offer& offer, const Assigned& measure) const {
  v1::ChooseRequest request;
  *request.mutable_offer() = offer;
  if (offer.candidates().empty())
    return bundle_ ? bundle_->Choose(offer) : LookUp(*channel_, request);
  if (!measure) return BadInput("an offer of candidates needs a way to measure them");
  ReleaseLease();
  v1::ChooseResponse response;
  Status ours;
  const Status theirs = channel_->Converse([&](Stub& stub, grpc::ClientContext& context) {
    ours = OkStatus();
    const AwaitStep await = [&](const auto& step) { return channel_->Await(context, step); };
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
