#include "client/cpp/connection.h"

#include <grpcpp/grpcpp.h>

#include <mutex>

#include "base/file_lock.h"
#include "base/unix_socket.h"
#include "client/cpp/start_daemon.h"
#include "config/address.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone {

using Stub = v1::HoneService::Stub;

class Connection::Channel {
 public:
  Channel(Config config, std::string address, bool starts_daemon)
      : config_(std::move(config)), address_(std::move(address)), starts_daemon_(starts_daemon) {}

  const Config& config() const { return config_; }
  const std::string& address() const { return address_; }

  // Makes a call, and makes it once more on a new connection if the daemon was not there.
  // Every call of the API can safely be repeated.
  Status Call(const std::function<grpc::Status(Stub&, grpc::ClientContext&)>& call) {
    Status status;
    for (int attempt = 0; attempt < 2; ++attempt) {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Stub> stub, Connect());
      grpc::ClientContext context;
      const grpc::Status result = call(*stub, context);
      status = Status(static_cast<Code>(result.error_code()), result.error_message());
      if (!absl::IsUnavailable(status)) return status;
      Disconnect(stub);
      if (status == Stopping()) return status;  // Starting another would undo somebody's wish.
    }
    return Error(Code::kUnavailable, "no daemon answers at {}; start honed there ({})", address_,
                 MessageOf(status));
  }

  template <typename Request, typename Response>
  StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Response*),
                           const Request& request) {
    Response response;
    HONE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

 private:
  // A call that stays open, which tells the daemon that this member of a job has not left.
  class Membership {
   public:
    Membership(Stub& stub, const std::string& job) {
      v1::JoinJobRequest request;
      request.set_job(job);
      stream_ = stub.JoinJob(&context_, request);
      v1::JoinJobResponse joined;
      stream_->Read(&joined);  // If this fails, so does the call that is about to be made.
    }
    ~Membership() { context_.TryCancel(); }

   private:
    grpc::ClientContext context_;
    std::unique_ptr<grpc::ClientReader<v1::JoinJobResponse>> stream_;
  };

  StatusOr<std::shared_ptr<Stub>> Connect() {
    const std::lock_guard lock(mutex_);
    if (stub_) return stub_;
    if (starts_daemon_) HONE_RETURN_IF_ERROR(StartDaemon(config_, address_));
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or an old back-off would be shared.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stub_ = v1::HoneService::NewStub(
        grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments));
    membership_.reset();
    if (!config_.job.empty()) membership_.emplace(*stub_, config_.job);
    return stub_;
  }

  void Disconnect(const std::shared_ptr<Stub>& failed) {
    const std::lock_guard lock(mutex_);
    if (stub_ == failed) stub_.reset();
  }

  const Config config_;
  const std::string address_;
  const bool starts_daemon_;
  std::mutex mutex_;
  std::shared_ptr<Stub> stub_;            // Guarded by mutex_.
  std::optional<Membership> membership_;  // Guarded by mutex_.
};

namespace {

constexpr size_t kChunkBytes = 1 << 20;

// A write fails only when the call has ended, and its status then says why.
void WriteInputs(grpc::ClientReaderWriter<v1::ExecuteRequest, v1::ExecuteResponse>& stream,
                 const v1::ResolveRequest& header, std::span<const std::string_view> inputs) {
  v1::ExecuteRequest request;
  *request.mutable_header() = header;
  if (!stream.Write(request)) return;
  for (size_t i = 0; i < inputs.size(); ++i) {
    request.mutable_chunk()->set_tensor(static_cast<int>(i));
    for (size_t sent = 0; sent < inputs[i].size(); sent += kChunkBytes) {
      request.mutable_chunk()->set_data(std::string(inputs[i].substr(sent, kChunkBytes)));
      if (!stream.Write(request)) return;
    }
  }
  stream.WritesDone();
}

}  // namespace

StatusOr<Connection> Connection::Open(const Config& config, IfAbsent if_absent) {
  HONE_ASSIGN_OR_RETURN(std::string address, AddressOf(config));
  return Connection(std::make_shared<Channel>(
      config, std::move(address), config.address.empty() && if_absent == IfAbsent::kStartDaemon));
}

const std::string& Connection::address() const { return channel_->address(); }

v1::Query Connection::QueryFor(v1::Problem problem) const {
  v1::Query query;
  *query.mutable_problem() = std::move(problem);
  query.set_level(channel_->config().level);
  query.set_job(channel_->config().job);
  return query;
}

StatusOr<v1::Answer> Connection::Tune(const v1::TuneRequest& request,
                                      const std::function<void(const v1::Progress&)>& on_progress,
                                      const std::stop_token& cancel) const {
  v1::TuneResponse response;
  HONE_RETURN_IF_ERROR(channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    const std::stop_callback on_cancel(cancel, [&] { context.TryCancel(); });
    const auto stream = stub.Tune(&context, request);
    while (stream->Read(&response)) {
      if (response.has_progress() && on_progress) on_progress(response.progress());
    }
    return stream->Finish();
  }));
  return response.answer();
}

StatusOr<v1::Answer> Connection::Resolve(const v1::ResolveRequest& request) const {
  HONE_ASSIGN_OR_RETURN(v1::ResolveResponse response, channel_->Unary(&Stub::Resolve, request));
  return std::move(*response.mutable_answer());
}

StatusOr<std::string> Connection::GetModule(const std::string& hash) const {
  v1::GetModuleRequest request;
  request.set_hash(hash);
  HONE_ASSIGN_OR_RETURN(v1::GetModuleResponse response, channel_->Unary(&Stub::GetModule, request));
  return std::move(*response.mutable_image());
}

StatusOr<Executed> Connection::Execute(const v1::ResolveRequest& request,
                                       std::span<const std::string_view> inputs) const {
  Executed executed;
  HONE_RETURN_IF_ERROR(channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    const auto stream = stub.Execute(&context);
    WriteInputs(*stream, request, inputs);
    for (v1::ExecuteResponse response; stream->Read(&response);) {
      if (response.has_answer()) {
        executed = {response.answer(),
                    std::vector<std::string>(response.answer().problem().outputs_size())};
      } else if (const size_t output = response.chunk().tensor();
                 output < executed.outputs.size()) {
        executed.outputs[output] += response.chunk().data();
      }
    }
    return stream->Finish();
  }));
  return executed;
}

StatusOr<v1::ExplainResponse> Connection::Explain(const v1::Query& query) const {
  v1::ExplainRequest request;
  *request.mutable_query() = query;
  return channel_->Unary(&Stub::Explain, request);
}

StatusOr<std::vector<v1::ListVerdictsResponse>> Connection::ListVerdicts(
    const std::string& operation) const {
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
  return channel_->Unary(&Stub::GetStats, v1::GetStatsRequest());
}

StatusOr<v1::ListDevicesResponse> Connection::ListDevices() const {
  return channel_->Unary(&Stub::ListDevices, v1::ListDevicesRequest());
}

Status Connection::Ping() const { return channel_->Unary(&Stub::Ping, v1::PingRequest()).status(); }

StatusOr<v1::StopResponse> Connection::Stop() const {
  HONE_ASSIGN_OR_RETURN(v1::StopResponse response, channel_->Unary(&Stub::Stop, v1::StopRequest()));
  const auto socket = UnixSocketPath(address());
  if (!socket) return response;
  // The daemon's name stays in its socket's lock file for as long as it holds the lock.
  const std::string name = fmt::format(" {}", response.pid());
  const auto still_there = [&] {
    return MessageOf(FileLock::Try(socket->string() + ".lock", "").status()).ends_with(name);
  };
  while (still_there()) usleep(2000);
  return response;
}

}  // namespace hone
