#include "client/cpp/transport/channel.h"

#include <future>

#include "base/private_files.h"
#include "base/unix_socket.h"
#include "client/cpp/transport/credentials.h"
#include "client/cpp/transport/fork.h"
#include "client/cpp/transport/pending_call.h"
#include "client/cpp/transport/start_daemon.h"
#include "config/address.h"
#include "config/terms.h"
#include "tuning/family/offer.h"
#include "tuning/problem/message_hash.h"
#include "tuning/problem/text.h"

namespace hone::internal {
namespace {

constexpr int kFrameBytes = 1 << 20;
constexpr size_t kMostIdleCalls = 4;  // Each holds a thread of the daemon's.

// While a call is open, pings ask for a sign of life. With no thread in a call, gRPC reads its
// sockets only every 5 s, so the patience must be well above that.
constexpr int kPingEveryMs = 5'000;
constexpr int kPingPatienceMs = 10'000;

constexpr std::chrono::milliseconds kHangUpPatience(200);
constexpr std::chrono::seconds kGreetingPatience(15);  // A daemon may still be starting.

// An attempt to connect outlasts that. Meanwhile calls fail quickly, and it is answered as soon as
// a stopped daemon goes on.
constexpr int kConnectingMs = 60'000;

Status Silent(const std::string& address) {
  return Error(Code::kUnavailable, "the daemon at {} has been silent for {} s; {}", address,
               kGreetingPatience.count(),
               UnixSocketPath(address) ? "if honed is stopped, continue it (kill -CONT) or end it"
                                       : "see that it runs, and that its host can be reached");
}

}  // namespace

struct Channel::OpenCall {
  OpenCall(Stub& stub, std::function<std::string()> awaited)
      : steps(context, std::move(awaited)), call(steps, stub, &Stub::AsyncExecuteEach) {}
  ~OpenCall() { context.TryCancel(); }
  OpenCall(const OpenCall&) = delete;
  OpenCall& operator=(const OpenCall&) = delete;

  grpc::ClientContext context;
  Steps steps;
  ExecuteCall call;
};

// One connection. Once it is lost another takes its place, and joins the job anew.
struct Channel::Link {
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<Stub> stub;
  std::string token;
  std::string terms;
  std::filesystem::path folder;  // Of the store's socket; empty at an address that is set.
  Clock::time_point greeting_due = Clock::now() + kGreetingPatience;
  std::atomic<bool> opened = false;
  std::atomic<bool> terms_accepted = false;
  std::vector<std::unique_ptr<OpenCall>> idle_calls = {};  // Guarded by the channel's mutex.

  void Sign(grpc::ClientContext& context, bool with_terms = true) const {
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
    if (!terms.empty() && with_terms) context.AddMetadata(kTermsHeader, terms);
  }

  Status Call(const Rpc& rpc, Stating stating = Stating::kAlways) {
    HONE_RETURN_IF_ERROR(CheckPlace());
    grpc::ClientContext context;
    Sign(context, stating == Stating::kAlways || !terms_accepted);
    const grpc::Status result = rpc(*stub, context);
    if (stating == Stating::kOnce && result.ok()) terms_accepted = true;
    return StatusOf(result);
  }

  // gRPC connects again by itself, and another user may have taken a removed folder's name.
  Status CheckPlace() {
    if (channel->GetState(false) == GRPC_CHANNEL_READY) return OkStatus();
    terms_accepted = false;
    if (folder.empty() || IsPrivateFolder(folder)) return OkStatus();
    return Error(Code::kUnavailable, "{} was removed", folder.string());
  }

  Status StatusOf(const grpc::Status& result) const {
    if (WasDropped(result)) return absl::UnavailableError("it left before it took the call");
    if (result.error_code() == grpc::UNIMPLEMENTED && result.error_message().empty())
      return absl::UnimplementedError("the daemon is older than this client; restart it");
    return {static_cast<Code>(result.error_code()), result.error_message()};
  }

  // A server that shuts down cancels the calls that it has not begun, and then hangs up. An
  // interruption of our own has no message.
  bool WasDropped(const grpc::Status& result) const {
    return result.error_code() == grpc::CANCELLED && !result.error_message().empty() &&
           channel->WaitForStateChange(GRPC_CHANNEL_READY,
                                       std::chrono::system_clock::now() + kHangUpPatience);
  }
};

// A call that stays open, which tells the daemon that this member of a job has not left.
class Channel::Membership {
 public:
  // Returns false if it is interrupted. If it fails, so does the call that is about to be made.
  bool Join(Channel& channel, const Link& link) {
    v1::JoinJobRequest request;
    request.set_job(channel.config().job);
    link.Sign(context_);
    return channel.Await(context_, [&] {
      stream_ = link.stub->JoinJob(&context_, request);
      v1::JoinJobResponse joined;
      stream_->Read(&joined);
    });
  }
  ~Membership() { context_.TryCancel(); }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::JoinJobResponse>> stream_;
};

Channel::Channel(Config config, std::string address, bool starts_daemon)
    : config_(std::move(config)), address_(std::move(address)), starts_daemon_(starts_daemon) {}

Channel::~Channel() = default;

Status Channel::Refusal() const {
  NoteDaemonCall();
  if (has_bundle())
    return Error(Code::kUnavailable, "this needs a daemon, and client.bundle puts {} in its place",
                 config_.bundle.string());
  return IsForkedChild() ? Forked() : OkStatus();
}

Status Channel::Call(const Rpc& rpc) {
  return Converse([&](Stub& stub, grpc::ClientContext& context) {
    grpc::Status status;
    return Await(context, [&] { status = rpc(stub, context); }) ? status : grpc::Status::CANCELLED;
  });
}

Status Channel::SlowCall(const Rpc& rpc) {
  const PendingCall pending;
  return Call(rpc);
}

Status Channel::CallInSteps(const std::function<grpc::Status(Stub&, Steps&)>& rpc,
                            Stating stating) {
  const auto in_steps = [&](Stub& stub, grpc::ClientContext& context) {
    Steps steps(context, [this] { return Awaited(); });
    return rpc(stub, steps);
  };
  return Converse(in_steps, stating);
}

Status Channel::Converse(const Rpc& rpc, Stating stating) {
  return OnLink([&](Link& link) { return link.Call(rpc, stating); });
}

// A network's proxies may end an idle call, so there each exchange has its own.
Status Channel::Exchange(const std::function<bool(ExecuteCall&)>& exchange) {
  return OnLink([&](Link& link) {
    std::unique_ptr<OpenCall> open;
    if (const std::lock_guard lock(mutex_); !link.idle_calls.empty()) {
      open = std::move(link.idle_calls.back());
      link.idle_calls.pop_back();
    }
    if (!open) {
      HONE_RETURN_IF_ERROR(link.CheckPlace());
      open = std::make_unique<OpenCall>(*link.stub, [this] { return Awaited(); });
      link.Sign(open->context);
    }
    if (!exchange(open->call)) {
      const Status status = link.StatusOf(open->call.Finish());
      return status.ok() ? absl::UnavailableError("it ended the call") : status;
    }
    const std::lock_guard lock(mutex_);
    if (UnixSocketPath(address_) && link.idle_calls.size() < kMostIdleCalls)
      link.idle_calls.push_back(std::move(open));
    return OkStatus();
  });
}

Status Channel::OnLink(const std::function<Status(Link&)>& call) {
  HONE_RETURN_IF_ERROR(Refusal());
  Status status;
  for (int attempt = 0; attempt < (starts_daemon_ ? 3 : 2); ++attempt) {
    if (attempt == 2) usleep(200'000);  // A killed daemon's socket outlasts its calls a little.
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, Connect());
    status = call(*link);
    if (!absl::IsUnavailable(status)) return status;
    Disconnect(link);
    if (status == Stopping()) return status;  // Starting another would undo somebody's wish.
  }
  return Error(
      Code::kUnavailable, "no daemon answers at {}; start honed there{} ({})", address_,
      UnixSocketPath(address_) ? "" : ", and see that client.authority or --insecure suits it",
      MessageOf(status));
}

std::unique_ptr<grpc::ClientContext> Channel::NewContext() const {
  auto context = std::make_unique<grpc::ClientContext>();
  const std::lock_guard lock(mutex_);
  if (link_) link_->Sign(*context);
  return context;
}

bool Channel::Await(grpc::ClientContext& context, const std::function<void()>& step,
                    const std::string& what) {
  if (Interruptible::Current() == nullptr) {
    step();
    return true;
  }
  const std::future<void> done = std::async(std::launch::async, step);
  const Status waited =
      WaitFor([&] { return what.empty() ? Awaited() : what; },
              [&](auto slice) { return done.wait_for(slice) == std::future_status::ready; });
  if (!waited.ok()) context.TryCancel();
  return waited.ok();
}

std::string Channel::Awaited() { return fmt::format("the daemon at {}{}", address_, Doings()); }

// What keeps the daemon busy, as the end of a sentence about it.
std::string Channel::Doings() {
  v1::GetActivityResponse activity;
  const Status status = QuietCall([&](Stub& stub, grpc::ClientContext& context) {
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
    return stub.GetActivity(&context, {}, &activity);
  });
  if (absl::IsDeadlineExceeded(status)) return ", which does not answer";
  if (activity.tunes().empty()) return "";
  const v1::TuneActivity& first = activity.tunes(0);
  return fmt::format(", which tunes {} ({}; {} in the queue)",
                     first.label().empty() ? "another user's problem" : Printable(first.label()),
                     Printable(first.state()), activity.tunes_size());
}

Status Channel::QuietCall(const Rpc& rpc) {
  HONE_RETURN_IF_ERROR(Refusal());
  std::unique_lock lock(mutex_);
  std::shared_ptr<Link> link = link_ ? link_ : quiet_link_;
  lock.unlock();
  if (!link) {
    HONE_ASSIGN_OR_RETURN(link, NewLink());
    const std::lock_guard keeping(mutex_);
    quiet_link_ = link;
  }
  const Status status = link->Call(rpc);
  if (absl::IsUnavailable(status)) Disconnect(link);
  return status;
}

StatusOr<std::string> Channel::Define(const v1::Definition& definition) {
  if (definition.ByteSizeLong() > INT32_MAX) return BadInput("the definition is too large to send");
  auto serialised = std::make_shared<const std::string>(definition.SerializeAsString());
  HONE_ASSIGN_OR_RETURN(const std::string id,
                        has_bundle() ? HashOf(definition) : Send(*serialised));
  const std::lock_guard lock(mutex_);
  definitions_[definition.operation()] = {id, std::move(serialised)};
  return id;
}

std::string Channel::DefinitionOf(const std::string& operation) const {
  const std::lock_guard lock(mutex_);
  return definitions_.contains(operation) ? definitions_.at(operation).id : "";
}

Status Channel::Asking(const v1::Query& query, const std::function<Status()>& call) {
  const Status status = call();
  const std::string& id = query.definition();
  if (id.empty() || !absl::IsNotFound(status) || MessageOf(status).find(id) == std::string::npos)
    return status;
  std::unique_lock lock(mutex_);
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

StatusOr<std::string> Channel::Send(const std::string& serialised) {
  v1::DefineResponse response;
  HONE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
    return Upload(*stub.Define(&context, &response), serialised);
  }));
  return response.id();
}

StatusOr<std::shared_ptr<Channel::Link>> Channel::Connect() {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Link> link = link_;
  lock.unlock();
  if (link && link->opened) {
    if (link->channel->GetState(false) == GRPC_CHANNEL_READY) return link;
    Disconnect(std::exchange(link, nullptr));
  }
  if (!link) {
    if (starts_daemon_) HONE_RETURN_IF_ERROR(StartDaemon(config_));
    HONE_ASSIGN_OR_RETURN(link, NewLink());
    const std::lock_guard keeping(mutex_);
    if (!link_) link_ = link;  // Otherwise another thread was quicker.
    link = link_;
    quiet_link_.reset();
  }
  HONE_RETURN_IF_ERROR(Open(*link));
  return link;
}

// A link that is refused stays unopened, and a call on it says why.
Status Channel::Open(Link& link) {
  grpc_connectivity_state state = link.channel->GetState(true);
  const auto settled = [&](std::chrono::milliseconds slice) {
    const auto end = std::chrono::system_clock::now() + slice;
    while (state != GRPC_CHANNEL_READY && state != GRPC_CHANNEL_TRANSIENT_FAILURE) {
      if (!link.channel->WaitForStateChange(state, end)) return false;
      state = link.channel->GetState(true);
    }
    return true;
  };
  const Status waited = WaitFor([&] { return fmt::format("the daemon at {} to answer", address_); },
                                settled, link.greeting_due - Clock::now());
  HONE_RETURN_IF_ERROR(absl::IsDeadlineExceeded(waited) ? Silent(address_) : waited);
  if (state != GRPC_CHANNEL_READY) return OkStatus();

  auto membership = config_.job.empty() ? nullptr : std::make_unique<Membership>();
  if (membership && !membership->Join(*this, link)) return Interrupted();
  const std::lock_guard lock(mutex_);
  if (link_.get() == &link && !link.opened.exchange(true)) membership_.swap(membership);
  return OkStatus();
}

StatusOr<std::shared_ptr<Channel::Link>> Channel::NewLink() const {
  // This is never undone. After a large request, shutting the library down waits 10 s for a poller.
  static std::once_flag started;
  std::call_once(started, grpc_init);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or an old back-off would be shared.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingEveryMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingPatienceMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);  // No limit.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectingMs);
  // gRPC's estimate of the bandwidth would draw from the program's rand().
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kFrameBytes);
  HONE_ASSIGN_OR_RETURN(const std::string address, AddressOf(config_));
  HONE_ASSIGN_OR_RETURN(const ClientCredentials credentials, CredentialsFor(config_, address));
  const auto channel = grpc::CreateCustomChannel(address, credentials.channel, arguments);
  return std::make_shared<Link>(
      channel, v1::HoneService::NewStub(channel), credentials.token,
      Terms::Of(config_, starts_daemon_).Text(),
      UnixSocketPath(config_.address.empty() ? address : "").value_or("").parent_path());
}

void Channel::Disconnect(const std::shared_ptr<Link>& failed) {
  const std::lock_guard lock(mutex_);
  if (link_ == failed) link_.reset();
  if (quiet_link_ == failed) quiet_link_.reset();
}

}  // namespace hone::internal
