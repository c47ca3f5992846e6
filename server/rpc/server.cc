#include "server/rpc/server.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>

#include "config/secrets.h"
#include "hone/v1/service.grpc.pb.h"
#include "server/rpc/service.h"

namespace hone::server {
namespace {

constexpr int kMaxMessageBytes = 4 << 20;
constexpr int kMaxStreams = 1024;  // On one connection.

StatusOr<std::shared_ptr<grpc::ServerCredentials>> TlsOf(const Config& config) {
  if (config.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  auto& pair = options.pem_key_cert_pairs.emplace_back();
  HONE_ASSIGN_OR_RETURN(pair.cert_chain, ReadPem("access.certificate", config.certificate));
  HONE_ASSIGN_OR_RETURN(pair.private_key, ReadPem("access.key", config.key));
  if (!config.client_authority.empty()) {
    HONE_ASSIGN_OR_RETURN(options.pem_root_certs,
                          ReadPem("access.client_authority", config.client_authority));
    options.client_certificate_request = GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(options);
}

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(Core& core, Access& access, Tenancy& tenancy)
      : counters_(core.counters()), service_(NewService(core, access, tenancy)) {}

  ~GrpcServer() override {
    if (!server_) return;
    // Handlers have been told to stop; this is time for their last words to be sent. Shutdown
    // cannot do the waiting: it also waits for idle clients, which never hear its farewell.
    for (int i = 0; i < 1000 && counters_.calls_ended != counters_.calls_begun; ++i) usleep(1000);
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  Status Start(const Config& config, const std::string& tcp_address) {
    // Debian builds Abseil with this debugging aid on, and gRPC pays for it at every lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // This is never undone. After a large reply, shutting the library down waits 10 s for a poller.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons would share a port.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreams);
    // A client pings to learn whether a long call's daemon is still there.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    if (!tcp_address.empty()) {
      HONE_ASSIGN_OR_RETURN(const auto credentials, TlsOf(config));
      builder.AddListeningPort(tcp_address, credentials);
    }
    builder.RegisterService(service_.get());
    server_ = builder.BuildAndStart();
    if (!server_) {
      return Error(Code::kFailedPrecondition,
                   "cannot listen on {}: it is in use, or not an address of this machine{}",
                   tcp_address,
                   config.key.empty() ? "" : ", or access.key does not fit the certificate");
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::HoneService::service_full_name(), true);
    return OkStatus();
  }

  void Adopt(UniqueFd connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

 private:
  const Counters& counters_;
  const std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Core& core, Access& access, Tenancy& tenancy,
                                                      const Config& config,
                                                      const std::string& tcp_address) {
  auto server = std::make_unique<GrpcServer>(core, access, tenancy);
  HONE_RETURN_IF_ERROR(server->Start(config, tcp_address));
  return server;
}

}  // namespace hone::server
