#include "client/cpp/channel.h"

#include <future>

#include "base/private_folder.h"
#include "base/unix_socket.h"
#include "client/cpp/credentials.h"
#include "client/cpp/start_daemon.h"
#include "config/address.h"
#include "config/terms.h"
#include "tuning/message_hash.h"

namespace hone {
namespace {

// The process in which gRPC was started. Its threads and descriptors do not survive a fork.
std::atomic<pid_t>& GrpcOwner() {
  static std::atomic<pid_t> owner = 0;
  return owner;
}

const Interruptible*& CurrentInterruptible() {
  thread_local const Interruptible* current = nullptr;
  return current;
}

}  // namespace

bool IsForkedChild() { return GrpcOwner() != 0 && GrpcOwner() != getpid(); }

Interruptible::Interruptible(std::function<bool()> interrupted)
    : interrupted_(std::move(interrupted)), outer_(std::exchange(CurrentInterruptible(), this)) {}

Interruptible::~Interruptible() { CurrentInterruptible() = outer_; }

bool Await(grpc::ClientContext& context, const std::function<void()>& wait) {
  const Interruptible* const scope = CurrentInterruptible();
  if (scope == nullptr) {
    wait();
    return true;
  }
  const std::future<void> waiting = std::async(std::launch::async, wait);
  while (waiting.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (!scope->interrupted()) continue;
    context.TryCancel();
    return false;
  }
  return true;
}

struct Connection::Channel::Link {
  std::unique_ptr<Stub> stub;
  std::string token;
  std::string terms;
  std::filesystem::path folder;  // Of the store's socket; empty at an address that is set.

  void Sign(grpc::ClientContext& context) const {
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
    if (!terms.empty()) context.AddMetadata(kTermsHeader, terms);
  }

  Status Call(const Rpc& rpc) const {
    // gRPC connects again by itself, and another user may have taken a removed folder's name.
    if (!folder.empty() && !IsPrivateFolder(folder))
      return Error(Code::kUnavailable, "{} was removed", folder.string());
    grpc::ClientContext context;
    Sign(context);
    const grpc::Status result = rpc(*stub, context);
    return {static_cast<Code>(result.error_code()), result.error_message()};
  }
};

// A call that stays open, which tells the daemon that this member of a job has not left.
class Connection::Channel::Membership {
 public:
  Membership(const Link& link, const std::string& job) {
    v1::JoinJobRequest request;
    request.set_job(job);
    link.Sign(context_);
    stream_ = link.stub->JoinJob(&context_, request);
    v1::JoinJobResponse joined;
    stream_->Read(&joined);  // If this fails, so does the call that is about to be made.
  }
  ~Membership() { context_.TryCancel(); }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::JoinJobResponse>> stream_;
};

Connection::Channel::Channel(Config config, std::string address, bool starts_daemon,
                             std::unique_ptr<const Offline> offline)
    : config_(std::move(config)),
      address_(std::move(address)),
      starts_daemon_(starts_daemon),
      offline_(std::move(offline)) {}

Connection::Channel::~Channel() = default;

Status Connection::Channel::Refusal() const {
  if (offline_)
    return Error(Code::kUnavailable, "this needs a daemon, and client.bundle puts {} in its place",
                 config_.bundle.string());
  return IsForkedChild() ? Forked() : OkStatus();
}

Status Connection::Channel::Call(const Rpc& rpc) {
  HONE_RETURN_IF_ERROR(Refusal());
  Status status;
  for (int attempt = 0; attempt < (starts_daemon_ ? 3 : 2); ++attempt) {
    if (attempt == 2) usleep(200'000);  // A killed daemon's socket outlasts its calls a little.
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, Connect());
    status = link->Call(rpc);
    if (!absl::IsUnavailable(status)) return status;
    Disconnect(link);
    if (status == Stopping()) return status;  // Starting another would undo somebody's wish.
  }
  return Error(
      Code::kUnavailable, "no daemon answers at {}; start honed there{} ({})", address_,
      UnixSocketPath(address_) ? "" : ", and see that client.authority or --insecure suits it",
      MessageOf(status));
}

Status Connection::Channel::SlowCall(const Rpc& rpc) {
  ReleaseLease();
  return Call([&](Stub& stub, grpc::ClientContext& context) {
    grpc::Status status;
    return Await(context, [&] { status = rpc(stub, context); }) ? status : grpc::Status::CANCELLED;
  });
}

Status Connection::Channel::QuietCall(const Rpc& rpc) {
  HONE_RETURN_IF_ERROR(Refusal());
  std::unique_lock lock(mutex_);
  if (!link_ && !quiet_link_) {
    HONE_ASSIGN_OR_RETURN(quiet_link_, NewLink());
  }
  const std::shared_ptr<Link> link = link_ ? link_ : quiet_link_;
  lock.unlock();
  const Status status = link->Call(rpc);
  if (absl::IsUnavailable(status)) Disconnect(link);
  return status;
}

StatusOr<std::string> Connection::Channel::Define(const v1::Definition& definition) {
  if (definition.ByteSizeLong() > INT32_MAX) return BadInput("the definition is too large to send");
  auto serialised = std::make_shared<const std::string>(definition.SerializeAsString());
  HONE_ASSIGN_OR_RETURN(const std::string id, offline_ ? HashOf(definition) : Send(*serialised));
  const std::lock_guard lock(definitions_mutex_);
  definitions_[definition.operation()] = {id, std::move(serialised)};
  return id;
}

std::string Connection::Channel::DefinitionOf(const std::string& operation) const {
  const std::lock_guard lock(definitions_mutex_);
  return definitions_.contains(operation) ? definitions_.at(operation).id : "";
}

Status Connection::Channel::Asking(const v1::Query& query, const std::function<Status()>& call) {
  const Status status = call();
  const std::string& id = query.definition();
  if (id.empty() || !absl::IsNotFound(status) || MessageOf(status).find(id) == std::string::npos)
    return status;
  std::unique_lock lock(definitions_mutex_);
  const auto kept = definitions_.find(query.problem().operation());
  if (kept == definitions_.end()) return status;
  const std::shared_ptr<const std::string> serialised = kept->second.serialised;
  lock.unlock();
  HONE_ASSIGN_OR_RETURN(const std::string new_id, Send(*serialised));
  lock.lock();
  if (kept->second.serialised == serialised)
    kept->second.id = new_id;  // A newer daemon may differ.
  lock.unlock();
  return call();
}

StatusOr<std::string> Connection::Channel::Send(const std::string& serialised) {
  v1::DefineResponse response;
  HONE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
    return Upload(*stub.Define(&context, &response), serialised);
  }));
  return response.id();
}

StatusOr<std::shared_ptr<Connection::Channel::Link>> Connection::Channel::Connect() {
  const std::lock_guard lock(mutex_);
  if (link_) return link_;
  if (starts_daemon_) HONE_RETURN_IF_ERROR(StartDaemon(config_));
  HONE_ASSIGN_OR_RETURN(link_, NewLink());
  quiet_link_.reset();
  membership_ = config_.job.empty() ? nullptr : std::make_unique<Membership>(*link_, config_.job);
  return link_;
}

StatusOr<std::shared_ptr<Connection::Channel::Link>> Connection::Channel::NewLink() const {
  // This is never undone. After a large request, shutting the library down waits 10 s for a poller.
  if (GrpcOwner().exchange(getpid()) == 0) grpc_init();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or an old back-off would be shared.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  HONE_ASSIGN_OR_RETURN(const std::string address, AddressOf(config_));
  HONE_ASSIGN_OR_RETURN(const ClientCredentials credentials, CredentialsFor(config_, address));
  return std::make_shared<Link>(
      v1::HoneService::NewStub(grpc::CreateCustomChannel(address, credentials.channel, arguments)),
      credentials.token, Terms::Of(config_, starts_daemon_).Text(),
      UnixSocketPath(config_.address.empty() ? address : "").value_or("").parent_path());
}

void Connection::Channel::Disconnect(const std::shared_ptr<Link>& failed) {
  const std::lock_guard lock(mutex_);
  if (link_ == failed) link_.reset();
  if (quiet_link_ == failed) quiet_link_.reset();
}

}  // namespace hone
