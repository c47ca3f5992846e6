#include "server/rpc/service.h"

#include <grpc/grpc_security_constants.h>

#include "base/mapped_file.h"
#include "hone/v1/service.grpc.pb.h"
#include "server/access/peer.h"
#include "server/rpc/execute.h"

namespace hone::server {
namespace {

using grpc::ServerContext;

constexpr size_t kDataBytes = 1 << 20;  // In one message of a stream.

// gRPC names a connection that it was handed by its descriptor, and keeps that open for as long as
// any of its calls lasts. Negative for TCP.
int SocketOf(const std::string& peer) {
  return peer.starts_with("fd:") ? static_cast<int>(ParseCount(peer.substr(3)).value_or(-1)) : -1;
}

Credentials CredentialsOf(const ServerContext& context) {
  Credentials credentials{.socket = SocketOf(context.peer()), .token = {}, .certified = {}};
  if (credentials.socket >= 0) return credentials;
  const auto header = context.client_metadata().find("authorization");
  if (header != context.client_metadata().end()) {
    credentials.token.assign(header->second.begin(), header->second.end());
    if (credentials.token.starts_with("Bearer ")) credentials.token.erase(0, 7);
  }
  if (const auto tls = context.auth_context(); tls && tls->IsPeerAuthenticated()) {
    const auto names = tls->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME);
    if (names.size() == 1) credentials.certified.assign(names[0].begin(), names[0].end());
  }
  return credentials;
}

Terms TermsOf(const ServerContext& context) {
  const auto header = context.client_metadata().find(kTermsHeader);
  if (header == context.client_metadata().end()) return {};
  return Terms::Parse({header->second.data(), header->second.size()});
}

std::string NameOfCaller(const ServerContext& context, const User& user) {
  const std::string peer = context.peer();
  if (const int socket = SocketOf(peer); socket >= 0) return PeerText(socket);
  return user.name.empty() ? peer : fmt::format("{} at {}", user.name, peer);
}

// The data of a stream's remaining messages.
template <typename Request>
Content ContentOf(grpc::ServerReader<Request>& reader, size_t most, const char* what) {
  return [=, &reader](const Sink& sink) {
    size_t bytes = 0;
    for (Request part; reader.Read(&part);) {
      bytes += part.data().size();
      if (bytes > most) return BadInput("{} has at most {} MiB", what, most >> 20);
      HONE_RETURN_IF_ERROR(sink(part.data()));
    }
    return OkStatus();
  };
}

StatusOr<std::string> Joined(const Content& content) {
  std::string data;
  HONE_RETURN_IF_ERROR(content([&](std::string_view piece) {
    data += piece;
    return OkStatus();
  }));
  return data;
}

// For what may not fit in memory.
StatusOr<MappedFile> Spooled(const Content& content) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  const auto failure = [] { return SystemError("cannot keep it in a temporary file"); };
  if (!file) return failure();
  HONE_RETURN_IF_ERROR(content([&](std::string_view piece) {
    return std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size() ? OkStatus()
                                                                                  : failure();
  }));
  if (std::fflush(file.get()) != 0) return failure();
  return MappedFile::Of(fileno(file.get()), "a temporary file");
}

template <typename Response>
Sink SinkOf(grpc::ServerWriter<Response>& writer) {
  return [&writer](std::string_view bytes) {
    Response part;
    for (size_t sent = 0; sent < bytes.size(); sent += kDataBytes) {
      part.set_data(std::string(bytes.substr(sent, kDataBytes)));
      if (!writer.Write(part)) return absl::CancelledError("the caller has left");
    }
    return OkStatus();
  };
}

auto ReaderOf(auto& stream) {
  return [&stream](auto& message) { return stream.Read(&message); };
}

auto WriterOf(auto& stream) {
  return [&stream](const auto& message) { return stream.Write(message); };
}

template <typename Response>
Status Reply(Response* response, StatusOr<Response> result) {
  HONE_ASSIGN_OR_RETURN(*response, std::move(result));
  return OkStatus();
}

// What a call asks of its caller. With no visit, the settings of neither side matter.
struct Need {
  // NOLINTNEXTLINE(google-explicit-constructor): a role says it all for most calls.
  constexpr Need(Role least, std::optional<Tenancy::Visit> kind = Tenancy::Visit::kUse)
      : role(least), visit(kind) {}

  Role role;
  std::optional<Tenancy::Visit> visit;
};
constexpr Need kLook(Role::kRead, Tenancy::Visit::kLook);

// Handlers only translate: between gRPC's types and the core's.
class Service final : public v1::HoneService::Service {
 public:
  Service(Core& core, Access& access, Tenancy& tenancy)
      : core_(core), access_(access), tenancy_(tenancy) {}

  grpc::Status Tune(ServerContext* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return Handle(context, Role::kTune, [&](Caller caller) {
      v1::TuneResponse response;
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
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      // On the wire, an unknown field of the answer's number is the answer.
      auto* const fields = v1::ResolveResponse::GetReflection()->MutableUnknownFields(response);
      return Reply(fields->AddLengthDelimited(v1::ResolveResponse::kAnswerFieldNumber),
                   core_.answer_cache().Resolve(*request, caller));
    });
  }

  grpc::Status Define(ServerContext* context, grpc::ServerReader<v1::DefineRequest>* reader,
                      v1::DefineResponse* response) override {
    return Handle(context, Role::kSubmit, [&](const Caller& caller) {
      HONE_ASSIGN_OR_RETURN(const std::string serialised,
                            Joined(ContentOf(*reader, Definitions::kMaxBytes,
                                             "a definition, with its files and samples,")));
      const auto may_compile = [&] { return AdmitTenant(*context, Tenancy::Visit::kCompile); };
      return Reply(response->mutable_id(),
                   core_.definitions().Add(serialised, caller.user, may_compile));
    });
  }

  grpc::Status Choose(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::ChooseResponse, v1::ChooseRequest>* stream) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      v1::ChooseRequest first;
      if (!stream->Read(&first) || !first.has_offer())
        return BadInput("Choose begins with an offer");
      ChooseStream lent{
          .read = [=](v1::ChooseRequest& request) { return stream->Read(&request); },
          .write = [=](const v1::ChooseResponse& response) { return stream->Write(response); },
          .cancel = [=] { context->TryCancel(); }};
      v1::ChooseResponse last;
      HONE_ASSIGN_OR_RETURN(*last.mutable_answer(),
                            core_.chooser().Choose(first.offer(), caller, std::move(lent)));
      stream->Write(last);
      return OkStatus();
    });
  }

  grpc::Status Route(ServerContext* context, const v1::RouteRequest* request,
                     v1::RouteResponse* response) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      return Reply(response, core_.advisor().Route(*request, caller));
    });
  }

  grpc::Status MakeRoom(ServerContext* context, const v1::MakeRoomRequest* request,
                        v1::MakeRoomResponse*) override {
    return Handle(context, Role::kTune,
                  [&](const Caller&) { return core_.advisor().MakeRoom(request->device()); });
  }

  grpc::Status Explore(ServerContext* context, const v1::ExploreRequest* request,
                       v1::ExploreResponse* response) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      return Reply(response, core_.explorations().Explore(*request, caller));
    });
  }

  grpc::Status Observe(ServerContext* context, const v1::ObserveRequest* request,
                       v1::ObserveResponse*) override {
    return Handle(context, Role::kTune, [&](const Caller& caller) {
      return core_.observer().Observe(*request, caller.user);
    });
  }

  grpc::Status ListProfiles(ServerContext* context, const v1::ListProfilesRequest* request,
                            grpc::ServerWriter<v1::ListProfilesResponse>* writer) override {
    return Handle(context, kLook, [&](const Caller& caller) {
      core_.profiles().List(*request, caller.user, [&](v1::Profile profile) {
        v1::ListProfilesResponse response;
        *response.mutable_profile() = std::move(profile);
        return writer->Write(response);
      });
      return OkStatus();
    });
  }

  grpc::Status Watch(ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* writer) override {
    return Admit(context, Role::kRead, [&](Caller caller) {
      caller.has_left = [&] { return context->IsCancelled() || core_.stopping().IsSet(); };
      return core_.feed().Watch(*request, caller,
                                [&](const v1::WatchResponse& news) { return writer->Write(news); });
    });
  }

  grpc::Status Obtain(ServerContext* context, const v1::ObtainRequest* request,
                      grpc::ServerWriter<v1::ObtainResponse>* writer) override {
    return Handle(context, Role::kRead, [&](Caller caller) {
      caller.has_left = [&] { return context->IsCancelled() || core_.stopping().IsSet(); };
      return core_.artifact_cache().Obtain(
          *request, caller, std::bind_front(&Fleet::Lease, &core_.fleet()),
          [&](const v1::ObtainResponse& part) { return writer->Write(part); });
    });
  }

  grpc::Status Deposit(ServerContext* context, grpc::ServerReader<v1::DepositRequest>* reader,
                       v1::DepositResponse*) override {
    return Handle(context, Role::kTune, [&](const Caller& caller) {
      v1::DepositRequest first;
      reader->Read(&first);
      first.mutable_artifact()->set_owner(caller.user.name);
      return core_.artifact_cache().Deposit(first.artifact(),
                                            ContentOf(*reader, kMaxArtifactBytes, "an artifact"));
    });
  }

  grpc::Status GetModule(ServerContext* context, const v1::GetModuleRequest* request,
                         v1::GetModuleResponse* response) override {
    return Handle(context, Role::kRead, [&](const Caller&) {
      StatusOr<std::string> image = core_.modules().Image(request->hash());
      if (!image.ok()) core_.answer_cache().Clear();
      return Reply(response->mutable_image(), std::move(image));
    });
  }

  grpc::Status Execute(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::ExecuteResponse, v1::ExecuteRequest>* stream) override {
    return Handle(context, Role::kTune, [&](const Caller& caller) {
      v1::ExecuteRequest header;
      stream->Read(&header);
      return ServeExecute(core_, header, {ReaderOf(*stream), WriterOf(*stream)}, caller);
    });
  }

  // Each request is admitted anew, and the wait for it is no activity.
  grpc::Status ExecuteEach(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::ExecuteResponse, v1::ExecuteRequest>* stream) override {
    const ExecuteStream without_chunks{[](v1::ExecuteRequest&) { return false; },
                                       WriterOf(*stream)};
    grpc::Status status = Admit(context, Role::kTune, [](const Caller&) { return OkStatus(); });
    for (v1::ExecuteRequest request; status.ok() && stream->Read(&request);) {
      status = Handle(context, Role::kTune, [&](const Caller& caller) {
        return ServeExecute(core_, request, without_chunks, caller);
      });
    }
    return status;
  }

  grpc::Status Keep(ServerContext* context, grpc::ServerReader<v1::KeepRequest>* reader,
                    v1::KeepResponse*) override {
    return Handle(context, Role::kTune, [&](const Caller& caller) {
      return ServeKeep(core_, ReaderOf(*reader), caller.user);
    });
  }

  grpc::Status Drop(ServerContext* context, const v1::DropRequest* request,
                    v1::DropResponse*) override {
    return Handle(context, Role::kTune, [&](const Caller& caller) {
      HONE_RETURN_IF_ERROR(core_.residents().Drop(request->name(), caller.user));
      core_.lane_runner().ForgetDropped();
      return OkStatus();
    });
  }

  grpc::Status ListResidents(ServerContext* context, const v1::ListResidentsRequest*,
                             v1::ListResidentsResponse* response) override {
    return Handle(context, kLook, [&](const Caller& caller) {
      return Reply(response, {core_.residents().List(caller.user)});
    });
  }

  grpc::Status Explain(ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      core_.GatherVerdicts();
      return Reply(response, core_.explainer().Explain(request->query(), caller.user));
    });
  }

  grpc::Status ListVerdicts(ServerContext* context, const v1::ListVerdictsRequest* request,
                            grpc::ServerWriter<v1::ListVerdictsResponse>* writer) override {
    return Handle(context, kLook, [&](const Caller& caller) {
      core_.GatherVerdicts();
      for (const std::string& key : core_.admin().List(caller.user, request->operation())) {
        const storage::StoredVerdict stored = core_.store().Peek(key);
        if (!stored.verdict) continue;
        v1::ListVerdictsResponse response;
        *response.mutable_verdict() = stored.verdict->Whole();
        response.set_saved(stored.unsaved_reason.empty());
        if (!writer->Write(response)) break;
      }
      return OkStatus();
    });
  }

  grpc::Status Pin(ServerContext* context, const v1::PinRequest* request,
                   v1::PinResponse* response) override {
    return Handle(context, Role::kAdmin, [&](const Caller& caller) {
      core_.GatherVerdicts();
      HONE_ASSIGN_OR_RETURN(const std::string key,
                            core_.explainer().KeyOf(request->selection(), caller.user));
      return Reply(response, core_.admin().Pin(key, request->strategy(), caller.name()));
    });
  }

  grpc::Status Unpin(ServerContext* context, const v1::UnpinRequest* request,
                     v1::UnpinResponse* response) override {
    return Handle(context, Role::kAdmin, [&](const Caller& caller) {
      core_.GatherVerdicts();
      HONE_ASSIGN_OR_RETURN(const std::string key,
                            core_.explainer().KeyOf(request->selection(), caller.user));
      HONE_ASSIGN_OR_RETURN(*response, core_.admin().Unpin(key));
      core_.fleet().ReadThrough(key);  // The pin has kept out what the fleet found meanwhile.
      return OkStatus();
    });
  }

  grpc::Status Forget(ServerContext* context, const v1::ForgetRequest* request,
                      v1::ForgetResponse* response) override {
    return Handle(context, Role::kAdmin, [&](const Caller& caller) {
      core_.GatherVerdicts();
      HONE_ASSIGN_OR_RETURN(const std::string key,
                            core_.explainer().KeyOf(request->selection(), caller.user));
      return Reply(response, core_.admin().Forget(key));
    });
  }

  grpc::Status Export(ServerContext* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* writer) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      core_.GatherVerdicts();
      if (request->keys().empty() && request->operation().empty()) core_.GatherArtifacts();
      return core_.admin().Export(*request, caller.user, SinkOf(*writer));
    });
  }

  grpc::Status Import(ServerContext* context, grpc::ServerReader<v1::ImportRequest>* reader,
                      v1::ImportResponse* response) override {
    return Handle(context, Role::kAdmin, [&](const Caller&) {
      HONE_ASSIGN_OR_RETURN(const MappedFile bundle,
                            Spooled(ContentOf(*reader, kMaxBundleBytes, "a bundle")));
      HONE_ASSIGN_OR_RETURN(*response, core_.admin().Import(bundle.bytes()));
      if (response->added() > 0) core_.fleet().ShareAll();
      return OkStatus();
    });
  }

  grpc::Status Backup(ServerContext* context, const v1::BackupRequest*,
                      grpc::ServerWriter<v1::BackupResponse>* writer) override {
    return Handle(context, Role::kAdmin, [&](const Caller&) {
      core_.GatherVerdicts();
      return core_.store().Backup(SinkOf(*writer));
    });
  }

  grpc::Status GetActivity(ServerContext* context, const v1::GetActivityRequest*,
                           v1::GetActivityResponse* response) override {
    return Handle(context, kLook, [&](const Caller& caller) {
      return Reply(response, {core_.Activity(caller.user)});
    });
  }

  grpc::Status GetStats(ServerContext* context, const v1::GetStatsRequest*,
                        v1::GetStatsResponse* response) override {
    return Admit(context, kLook,
                 [&](const Caller& caller) { return Reply(response, {core_.Stats(caller.user)}); });
  }

  grpc::Status ListDevices(ServerContext* context, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    return Admit(context, kLook,
                 [&](const Caller&) { return Reply(response, {core_.devices().WithCeilings()}); });
  }

  grpc::Status JoinJob(ServerContext* context, const v1::JoinJobRequest* request,
                       grpc::ServerWriter<v1::JoinJobResponse>* writer) override {
    return Handle(context, Role::kRead, [&](const Caller& caller) {
      HONE_ASSIGN_OR_RETURN(const Jobs::Membership membership,
                            core_.jobs().Join(caller.user.Scoped(request->job())));
      writer->Write({});
      while (!context->IsCancelled()) {
        if (core_.stopping().WaitFor(std::chrono::milliseconds(200))) return Stopping();
      }
      return OkStatus();
    });
  }

  grpc::Status Ping(ServerContext* context, const v1::PingRequest*, v1::PingResponse*) override {
    return Admit(context, {Role::kRead, std::nullopt}, [](const Caller&) { return OkStatus(); });
  }

  grpc::Status Stop(ServerContext* context, const v1::StopRequest*,
                    v1::StopResponse* response) override {
    return Handle(context, {Role::kAdmin, std::nullopt}, [&](const Caller&) {
      response->set_pid(getpid());
      if (!core_.store().path().empty()) response->set_unsaved_reason(core_.store().Problem());
      core_.stopping().Set();
      return OkStatus();
    });
  }

 private:
  using Body = std::function<Status(Caller)>;

  Status AdmitTenant(const ServerContext& context, Tenancy::Visit visit) {
    return tenancy_.Admit(TermsOf(context), SocketOf(context.peer()), visit);
  }

  // Runs the body if the caller has the role, and this daemon has the settings that it expects.
  grpc::Status Admit(ServerContext* context, Need need, const Body& body) {
    const StatusOr<Access::Pass> pass =
        access_.is_private() ? Access::Pass() : access_.Admit(CredentialsOf(*context), need.role);
    if (!pass.ok()) ++core_.counters().refusals;
    Status status = pass.status();
    if (status.ok() && need.visit) status = AdmitTenant(*context, *need.visit);
    if (status.ok()) {
      status = body({.name = [&] { return NameOfCaller(*context, pass->user); },
                     .has_left = [context] { return context->IsCancelled(); },
                     .on_progress = {},
                     .user = pass->user});
    }
    // gRPC drops a status whose metadata exceeds 8 KiB, and escaping can triple a message.
    return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status).substr(0, 2400)};
  }

  // Also counts the call as activity, which keeps a background daemon from leaving.
  grpc::Status Handle(ServerContext* context, Need need, const Body& body) {
    ++core_.counters().calls_begun;
    const grpc::Status status = Admit(context, need, body);
    ++core_.counters().calls_ended;
    return status;
  }

  Core& core_;
  Access& access_;
  Tenancy& tenancy_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(Core& core, Access& access, Tenancy& tenancy) {
  return std::make_unique<Service>(core, access, tenancy);
}

}  // namespace hone::server
