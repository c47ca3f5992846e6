// A connection's calls of live.proto.
#include "client/cpp/connection/connection.h"
#include "client/cpp/transport/channel.h"

namespace hone {
namespace {

using internal::Stub;

constexpr std::chrono::seconds kPatience(2);  // A daemon that is stopped must not hold up a caller.

}  // namespace

Status Connection::Observe(const v1::ObserveRequest& request) const {
  return channel_->QuietCall([&](Stub& stub, grpc::ClientContext& context) {
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    v1::ObserveResponse response;
    return stub.Observe(&context, request, &response);
  });
}

StatusOr<v1::ExploreResponse> Connection::Explore(const v1::ExploreRequest& request) const {
  v1::ExploreResponse response;
  const auto rpc = [&](Stub& stub, grpc::ClientContext& context) {
    if (!request.ran().empty()) context.set_deadline(std::chrono::system_clock::now() + kPatience);
    return stub.Explore(&context, request, &response);
  };
  HONE_RETURN_IF_ERROR(request.ran().empty() ? channel_->Call(rpc) : channel_->QuietCall(rpc));
  return response;
}

Status Connection::Watch(const v1::WatchRequest& request,
                         const std::function<void(const v1::WatchResponse&)>& on_news,
                         const std::stop_token& cancel) const {
  return channel_->QuietCall([&](Stub& stub, grpc::ClientContext& context) {
    const std::stop_callback on_cancel(cancel, [&] { context.TryCancel(); });
    const auto stream = stub.Watch(&context, request);
    for (v1::WatchResponse news; stream->Read(&news);) on_news(news);
    return cancel.stop_requested() ? grpc::Status::CANCELLED : stream->Finish();
  });
}

StatusOr<std::vector<v1::Profile>> Connection::ListProfiles(
    const v1::ListProfilesRequest& request) const {
  std::vector<v1::Profile> all;
  HONE_RETURN_IF_ERROR(channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    all.clear();
    const auto stream = stub.ListProfiles(&context, request);
    for (v1::ListProfilesResponse part; stream->Read(&part);) all.push_back(part.profile());
    return stream->Finish();
  }));
  return all;
}

}  // namespace hone
