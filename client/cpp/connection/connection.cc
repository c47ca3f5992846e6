#include "client/cpp/connection/connection.h"

#include "base/file_lock.h"
#include "base/unix_socket.h"
#include "client/cpp/connection/offline_bundle.h"
#include "client/cpp/transport/channel.h"
#include "client/cpp/transport/fork.h"
#include "client/cpp/transport/pending_call.h"
#include "config/address.h"

namespace hone {
namespace {

using internal::Channel;
using internal::IsForkedChild;
using internal::OfflineBundle;
using internal::PendingCall;
using internal::PollFor;
using internal::Stub;

constexpr Seconds kLeavingPatience{60};  // It saves what is queued first.

}  // namespace

StatusOr<Connection> Connection::Open(const Config& config, IfAbsent if_absent) {
  std::unique_ptr<const OfflineBundle> bundle;
  if (!config.bundle.empty()) {
    HONE_ASSIGN_OR_RETURN(bundle, OfflineBundle::Open(config.bundle));
  }
  HONE_ASSIGN_OR_RETURN(std::string address, bundle ? config.bundle.string() : AddressOf(config));
  const bool starts_daemon = config.address.empty() && if_absent == IfAbsent::kStartDaemon;
  return Connection({new Channel(config, std::move(address), starts_daemon),
                     [](const Channel* channel) {
                       if (!IsForkedChild()) delete channel;
                     }},
                    std::move(bundle));
}

const std::string& Connection::address() const { return channel_->address(); }
const Config& Connection::config() const { return channel_->config(); }

StatusOr<std::string> Connection::Define(const v1::Definition& definition) const {
  return channel_->Define(definition);
}

v1::Query Connection::QueryFor(v1::Problem problem) const {
  v1::Query query;
  query.set_definition(channel_->DefinitionOf(problem.operation()));
  query.set_objective(channel_->config().objective);
  *query.mutable_problem() = std::move(problem);
  query.set_level(channel_->config().level);
  query.set_job(channel_->config().job);
  query.set_job_is_local(channel_->config().job_is_local);
  query.set_accept_stale(channel_->config().accept_stale);
  query.set_frozen(channel_->config().frozen);
  if (v1::Numerics numerics = NumericsOf(channel_->config()); numerics.ByteSizeLong() > 0)
    *query.mutable_default_numerics() = std::move(numerics);
  return query;
}

StatusOr<v1::Answer> Connection::Tune(const v1::TuneRequest& request,
                                      const std::function<void(const v1::Progress&)>& on_progress,
                                      const std::stop_token& cancel) const {
  if (bundle_ && !request.force()) return bundle_->Resolve(request.query());
  v1::TuneResponse response;
  const auto rpc = [&](Stub& stub, grpc::ClientContext& context) {
    const std::stop_callback on_cancel(cancel, [&] { context.TryCancel(); });
    std::unique_ptr<grpc::ClientReader<v1::TuneResponse>> stream;
    bool open = true;
    const auto read = [&] {
      if (!stream) stream = stub.Tune(&context, request);
      open = stream->Read(&response);
    };
    while (channel_->Await(context, read)) {
      if (!open) return cancel.stop_requested() ? grpc::Status::CANCELLED : stream->Finish();
      if (response.has_progress() && on_progress) on_progress(response.progress());
    }
    return grpc::Status::CANCELLED;
  };
  const PendingCall pending;
  HONE_RETURN_IF_ERROR(channel_->Asking(request.query(), [&] { return channel_->Converse(rpc); }));
  return response.answer();
}

StatusOr<v1::Answer> Connection::Resolve(const v1::ResolveRequest& request) const {
  if (bundle_) return bundle_->Resolve(request.query());
  // Whatever on_miss says, the check of a pin after an upgrade waits for the device.
  const PendingCall pending(request.on_miss() <= v1::ON_MISS_WAIT ? PendingCall::Wait::kLikely
                                                                  : PendingCall::Wait::kRare);
  HONE_ASSIGN_OR_RETURN(v1::ResolveResponse response,
                        channel_->Unary(&Stub::AsyncResolve, request, Channel::Stating::kOnce));
  return std::move(*response.mutable_answer());
}

StatusOr<std::string> Connection::GetModule(const std::string& hash) const {
  if (bundle_) return bundle_->GetModule(hash);
  v1::GetModuleRequest request;
  request.set_hash(hash);
  HONE_ASSIGN_OR_RETURN(v1::GetModuleResponse response,
                        channel_->Unary(&Stub::AsyncGetModule, request));
  return std::move(*response.mutable_image());
}

Status Connection::Drop(const std::string& name) const {
  v1::DropRequest request;
  request.set_name(name);
  const PendingCall pending;
  return channel_->Unary(&Stub::AsyncDrop, request).status();
}

StatusOr<v1::ListResidentsResponse> Connection::ListResidents() const {
  return channel_->Unary(&Stub::AsyncListResidents, v1::ListResidentsRequest());
}

StatusOr<v1::ExplainResponse> Connection::Explain(const v1::Query& query) const {
  if (bundle_) return bundle_->Explain(query);
  v1::ExplainRequest request;
  *request.mutable_query() = query;
  return channel_->Unary(&Stub::AsyncExplain, request);
}

StatusOr<std::vector<v1::ListVerdictsResponse>> Connection::ListVerdicts(
    const std::string& operation) const {
  if (bundle_) return bundle_->ListVerdicts(operation);
  v1::ListVerdictsRequest request;
  request.set_operation(operation);
  std::vector<v1::ListVerdictsResponse> all;
  HONE_RETURN_IF_ERROR(channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    all.clear();
    const auto stream = stub.ListVerdicts(&context, request);
    for (v1::ListVerdictsResponse response; stream->Read(&response);) all.push_back(response);
    return stream->Finish();
  }));
  return all;
}

StatusOr<v1::GetStatsResponse> Connection::GetStats() const {
  return channel_->Unary(&Stub::AsyncGetStats, v1::GetStatsRequest());
}

StatusOr<v1::GetActivityResponse> Connection::GetActivity() const {
  return channel_->Unary(&Stub::AsyncGetActivity, v1::GetActivityRequest());
}

StatusOr<v1::ListDevicesResponse> Connection::ListDevices() const {
  return channel_->Unary(&Stub::AsyncListDevices, v1::ListDevicesRequest());
}

Status Connection::Ping() const {
  return channel_->Unary(&Stub::AsyncPing, v1::PingRequest()).status();
}

StatusOr<v1::StopResponse> Connection::Stop() const {
  HONE_ASSIGN_OR_RETURN(v1::StopResponse response,
                        channel_->Unary(&Stub::AsyncStop, v1::StopRequest()));
  const auto socket = UnixSocketPath(address());
  if (!socket) return response;
  // The daemon's name stays in its socket's lock file for as long as it holds the lock.
  const std::string name = fmt::format(" {}", response.pid());
  const auto gone = [&] {
    return !MessageOf(FileLock::Try(socket->string() + ".lock", "").status()).ends_with(name);
  };
  HONE_RETURN_IF_ERROR(
      PollFor(fmt::format("honed, process {}, to end", response.pid()), gone, kLeavingPatience));
  return response;
}

}  // namespace hone
