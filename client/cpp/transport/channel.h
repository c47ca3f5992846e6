#pragma once

#include <grpcpp/grpcpp.h>

#include "base/fork_safe_mutex.h"
#include "client/cpp/transport/steps.h"
#include "config/config.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone::internal {

using Stub = v1::HoneService::Stub;
using ExecuteCall = Duplex<v1::ExecuteRequest, v1::ExecuteResponse>;

inline constexpr size_t kChunkBytes = 1 << 20;

// A Channel carries a Connection's calls over gRPC. It connects, starts a daemon if it may, joins
// the job, and repeats a call that found no daemon. It also keeps the definitions that were sent,
// for a daemon that has lost them.
//
// Every call fails in a forked child, and if the config names a bundle in the daemon's place.
//
// Thread-safe.
class Channel {
 public:
  using Rpc = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  // A look-up states the client's terms only until the daemon has accepted them. They would add 3%.
  enum class Stating { kAlways, kOnce };

  Channel(Config config, std::string address, bool starts_daemon);
  ~Channel();

  const Config& config() const { return config_; }
  const std::string& address() const { return address_; }

  // Makes a call, and makes it again on a new connection if the daemon was not there.
  // Every call of the API can safely be repeated. `rpc` may run on another thread.
  Status Call(const Rpc& rpc);

  // For a call that may wait for a tune or a device.
  Status SlowCall(const Rpc& rpc);

  // For one that calls its caller's code. `rpc` runs on this thread, and waits through Await.
  Status Converse(const Rpc& rpc, Stating stating = Stating::kAlways);

  // For one that is made often. `rpc` runs on this thread, and waits through the steps.
  Status CallInSteps(const std::function<grpc::Status(Stub&, Steps&)>& rpc,
                     Stating stating = Stating::kAlways);

  // Lends `exchange` a call of ExecuteEach. If it returns true, it has had its whole answer, and
  // the call may stay open for another: beginning and ending one takes as long as a small product.
  Status Exchange(const std::function<bool(ExecuteCall&)>& exchange);

  // For a call that is begun within Converse and outlives it.
  std::unique_ptr<grpc::ClientContext> NewContext() const;

  // Does `step`. If the thread is interrupted meanwhile, it cancels the call and returns false.
  // `what` completes "waiting for", if that is not the daemon itself.
  bool Await(grpc::ClientContext& context, const std::function<void()>& step,
             const std::string& what = "");

  // For one that nobody has asked for. It makes one attempt, and starts no daemon.
  Status QuietCall(const Rpc& rpc);

  StatusOr<std::string> Define(const v1::Definition& definition);
  std::string DefinitionOf(const std::string& operation) const;  // Its id; empty if there is none.

  // Does `call`, and does it again if the query's definition had to be sent first.
  Status Asking(const v1::Query& query, const std::function<Status()>& call);

  // `method` is the stub's AsyncX.
  template <typename Request, typename Response>
  StatusOr<Response> Unary(std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (
                               Stub::*method)(grpc::ClientContext*, const Request&,
                                              grpc::CompletionQueue*),
                           const Request& request, Stating stating = Stating::kAlways) {
    Response response;
    const auto rpc = [&](Stub& stub, Steps& steps) {
      const auto call = (stub.*method)(steps.context(), request, steps.queue());
      return steps.Finish([&](grpc::Status* status) { call->Finish(&response, status, this); });
    };
    const auto once = [&] { return CallInSteps(rpc, stating); };
    if constexpr (requires { request.query(); }) {
      HONE_RETURN_IF_ERROR(Asking(request.query(), once));
    } else if constexpr (requires { request.selection(); }) {
      HONE_RETURN_IF_ERROR(Asking(request.selection().query(), once));
    } else {
      HONE_RETURN_IF_ERROR(once());
    }
    return response;
  }

 private:
  class Membership;
  struct Link;
  struct OpenCall;
  struct Defined {
    std::string id;
    std::shared_ptr<const std::string> serialised;
  };

  StatusOr<std::string> Send(const std::string& serialised);

  bool has_bundle() const { return !config_.bundle.empty(); }
  Status Refusal() const;
  Status OnLink(const std::function<Status(Link&)>& call);
  StatusOr<std::shared_ptr<Link>> NewLink() const;
  StatusOr<std::shared_ptr<Link>> Connect();
  Status Open(Link& link);
  std::string Awaited();
  std::string Doings();
  void Disconnect(const std::shared_ptr<Link>& failed);

  const Config config_;
  const std::string address_;
  const bool starts_daemon_;
  mutable ForkSafeMutex mutex_;
  std::shared_ptr<Link> link_;                  // Guarded by mutex_.
  std::unique_ptr<Membership> membership_;      // Guarded by mutex_.
  std::shared_ptr<Link> quiet_link_;            // If there is no other. Guarded by mutex_.
  std::map<std::string, Defined> definitions_;  // By operation. Guarded by mutex_.
};

// Sends the bytes as the data of a stream's messages, and ends the call.
template <typename Request>
grpc::Status Upload(grpc::ClientWriter<Request>& stream, std::string_view bytes) {
  Request part;
  for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
    part.set_data(std::string(bytes.substr(sent, kChunkBytes)));
    if (!stream.Write(part)) break;
  }
  stream.WritesDone();
  return stream.Finish();
}

}  // namespace hone::internal
