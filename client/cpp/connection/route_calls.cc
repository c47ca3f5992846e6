// A connection's calls of route.proto.
#include "client/cpp/connection/connection.h"
#include "client/cpp/connection/offline_bundle.h"
#include "client/cpp/transport/channel.h"
#include "tuning/live/contest.h"

namespace hone {
namespace {

using internal::OfflineBundle;
using internal::Stub;

constexpr std::chrono::seconds kRoutePatience(2);
constexpr std::chrono::seconds kRoomPatience(10);  // A round may be waiting for the compiler.

StatusOr<v1::RouteResponse> RouteOffline(const OfflineBundle& offline,
                                         const v1::RouteRequest& request) {
  std::vector<v1::Answer> answers;
  for (const v1::Query& query : request.queries()) {
    HONE_ASSIGN_OR_RETURN(answers.emplace_back(), offline.Resolve(query));
  }
  return DecisionWithoutContest(answers);
}

}  // namespace

StatusOr<v1::RouteResponse> Connection::Route(const v1::RouteRequest& request, bool starts) const {
  if (bundle_) return RouteOffline(*bundle_, request);
  v1::RouteResponse response;
  const auto rpc = [&](Stub& stub, grpc::ClientContext& context) {
    context.set_deadline(std::chrono::system_clock::now() + kRoutePatience);
    return stub.Route(&context, request, &response);
  };
  HONE_RETURN_IF_ERROR(starts ? channel_->Call(rpc) : channel_->QuietCall(rpc));
  return response;
}

Status Connection::MakeRoom(const v1::MakeRoomRequest& request) const {
  return channel_->QuietCall([&](Stub& stub, grpc::ClientContext& context) {
    context.set_deadline(std::chrono::system_clock::now() + kRoomPatience);
    v1::MakeRoomResponse response;
    return stub.MakeRoom(&context, request, &response);
  });
}

}  // namespace hone
