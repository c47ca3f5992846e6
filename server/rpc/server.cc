#include "server/rpc/server.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>

#include <algorithm>

#include "hone/v1/service.grpc.pb.h"
#include "server/rpc/execute.h"

namespace hone {
namespace {

using grpc::ServerContext;

Caller CallerOf(ServerContext* context) {
  return {.name = [context] { return CallerName(context->peer()); },
          .has_left = [context] { return context->IsCancelled(); },
          .on_progress = {}};
}

// Handlers only translate: between gRPC's types and the core's.
class Service final : public v1::HoneService::Service {
 public:
  explicit Service(Core& core) : core_(core) {}

  grpc::Status Tune(ServerContext* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return Handle([&] {
      v1::TuneResponse response;
      Caller caller = CallerOf(context);
      caller.on_progress = [&](const v1::Progress& progress) {
        *response.mutable_progress() = progress;
        writer->Write(response);
      };
      HONE_ASSIGN_OR_RETURN(*response.mutable_answer(), core_.resolver().Tune(*request, caller));
      writer->Write(response);
      return OkStatus();
    });
  }

  grpc::Status Resolve(ServerContext* context, const v1::ResolveRequest* request,
                       v1::ResolveResponse* response) override {
    return Handle([&] {
      // On the wire, an unknown field of the answer's number is the answer.
      auto* const fields = v1::ResolveResponse::GetReflection()->MutableUnknownFields(response);
      HONE_ASSIGN_OR_RETURN(*fields->AddLengthDelimited(v1::ResolveResponse::kAnswerFieldNumber),
                            core_.resolver().ResolveToBytes(*request, CallerOf(context)));
      return OkStatus();
    });
  }

  grpc::Status Define(ServerContext* context, grpc::ServerReader<v1::DefineRequest>* reader,
                      v1::DefineResponse* response) override {
    return Handle([&] {
      std::string serialised;
      for (v1::DefineRequest part; reader->Read(&part);) {
        serialised += part.data();
        if (serialised.size() > Definitions::kMaxBytes)
          return BadInput("a definition, with its files and samples, has at most {} MiB",
                          Definitions::kMaxBytes >> 20);
      }
      HONE_ASSIGN_OR_RETURN(*response->mutable_id(), core_.resolver().definitions().Add(
                                                         serialised, IsOwnUser(context->peer())));
      return OkStatus();
    });
  }

  grpc::Status Choose(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::ChooseResponse, v1::ChooseRequest>* stream) override {
    return Handle([&] {
      v1::ChooseRequest first;
      if (!stream->Read(&first) || !first.has_offer())
        return BadInput("Choose begins with an offer");
      ChooseStream lent{
          .read = [=](v1::ChooseRequest& request) { return stream->Read(&request); },
          .write = [=](const v1::ChooseResponse& response) { return stream->Write(response); },
          .cancel = [=] { context->TryCancel(); }};
      v1::ChooseResponse last;
      HONE_ASSIGN_OR_RETURN(
          *last.mutable_answer(),
          core_.resolver().Choose(first.offer(), CallerOf(context), std::move(lent)));
      stream->Write(last);
      return OkStatus();
    });
  }

  grpc::Status GetModule(ServerContext*, const v1::GetModuleRequest* request,
                         v1::GetModuleResponse* response) override {
    return Handle([&] {
      StatusOr<std::string> image = core_.modules().Image(request->hash());
      if (!image.ok()) core_.resolver().ForgetAnswers();
      HONE_ASSIGN_OR_RETURN(*response->mutable_image(), std::move(image));
      return OkStatus();
    });
  }

  grpc::Status Execute(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::ExecuteResponse, v1::ExecuteRequest>* stream) override {
    return Handle([&] {
      return ServeExecute(
          core_,
          {.read = [&](v1::ExecuteRequest& request) { return stream->Read(&request); },
           .write = [&](const v1::ExecuteResponse& response) { return stream->Write(response); }},
          CallerOf(context));
    });
  }

  grpc::Status Keep(ServerContext*, grpc::ServerReader<v1::KeepRequest>* reader,
                    v1::KeepResponse*) override {
    return Handle([&] {
      return ServeKeep(core_, [&](v1::KeepRequest& request) { return reader->Read(&request); });
    });
  }

  grpc::Status Drop(ServerContext*, const v1::DropRequest* request, v1::DropResponse*) override {
    return Handle([&] {
      HONE_RETURN_IF_ERROR(core_.residents().Drop(request->name()));
      core_.executor().ForgetDropped();
      return OkStatus();
    });
  }

  grpc::Status ListResidents(ServerContext*, const v1::ListResidentsRequest*,
                             v1::ListResidentsResponse* response) override {
    *response = core_.residents().List();
    return grpc::Status::OK;
  }

  grpc::Status Explain(ServerContext*, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return Handle([&] {
      HONE_ASSIGN_OR_RETURN(*response, core_.resolver().Explain(request->query()));
      return OkStatus();
    });
  }

  grpc::Status ListVerdicts(ServerContext*, const v1::ListVerdictsRequest* request,
                            grpc::ServerWriter<v1::ListVerdictsResponse>* writer) override {
    return Handle([&] {
      std::vector<StoredVerdict> all = core_.store().Verdicts();
      std::ranges::sort(all, {}, [](const StoredVerdict& stored) {
        return std::pair(stored.verdict->created_unix_seconds(),
                         std::string_view(stored.verdict->label()));
      });
      for (const StoredVerdict& stored : all) {
        const std::string& operation = stored.verdict->key().problem().operation();
        if (!request->operation().empty() && request->operation() != operation) continue;
        v1::ListVerdictsResponse response;
        *response.mutable_verdict() = *stored.verdict;
        response.set_saved(stored.unsaved_reason.empty());
        if (!writer->Write(response)) break;
      }
      return OkStatus();
    });
  }

  grpc::Status GetStats(ServerContext*, const v1::GetStatsRequest*,
                        v1::GetStatsResponse* response) override {
    *response = core_.Stats();
    return grpc::Status::OK;
  }

  grpc::Status ListDevices(ServerContext*, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    *response = core_.devices().WithCeilings();
    return grpc::Status::OK;
  }

  grpc::Status JoinJob(ServerContext* context, const v1::JoinJobRequest* request,
                       grpc::ServerWriter<v1::JoinJobResponse>* writer) override {
    return Handle([&] {
      HONE_ASSIGN_OR_RETURN(const Jobs::Membership membership,
                            core_.resolver().jobs().Join(request->job()));
      writer->Write({});
      while (!context->IsCancelled()) {
        if (core_.stopping().WaitFor(std::chrono::milliseconds(200))) return Stopping();
      }
      return OkStatus();
    });
  }

  grpc::Status Ping(ServerContext*, const v1::PingRequest*, v1::PingResponse*) override {
    return grpc::Status::OK;
  }

  grpc::Status Stop(ServerContext*, const v1::StopRequest*, v1::StopResponse* response) override {
    return Handle([&] {
      response->set_pid(getpid());
      core_.stopping().Set();
      return OkStatus();
    });
  }

 private:
  // Counts a call as activity, which keeps a background daemon from leaving.
  grpc::Status Handle(const std::function<Status()>& body) {
    ++core_.counters().calls_begun;
    const Status status = body();
    ++core_.counters().calls_ended;
    // gRPC drops a status whose metadata exceeds 8 KiB, and escaping can triple a message.
    return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status).substr(0, 2400)};
  }

  Core& core_;
};

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(Core& core) : counters_(core.counters()), service_(core) {}

  ~GrpcServer() override {
    if (!server_) return;
    // Handlers have been told to stop; this is time for their last words to be sent. Shutdown
    // cannot do the waiting: it also waits for idle clients, which never hear its farewell.
    for (int i = 0; i < 1000 && counters_.calls_ended != counters_.calls_begun; ++i) usleep(1000);
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  Status Start(const Endpoint& endpoint) {
    // Debian builds Abseil with this debugging aid on, and gRPC pays for it at every lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // This is never undone. After a large reply, shutting the library down waits 10 s for a poller.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons would share a port.
    if (endpoint.fd() < 0)
      builder.AddListeningPort(endpoint.address(), grpc::InsecureServerCredentials());
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (!server_) {
      return Error(Code::kFailedPrecondition,
                   "cannot listen on {}: it is in use, or not an address of this machine",
                   endpoint.address());
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::HoneService::service_full_name(), true);
    return OkStatus();
  }

  void Adopt(UniqueFd connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

 private:
  const Counters& counters_;
  Service service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Core& core, const Endpoint& endpoint) {
  auto server = std::make_unique<GrpcServer>(core);
  HONE_RETURN_IF_ERROR(server->Start(endpoint));
  return server;
}

}  // namespace hone
