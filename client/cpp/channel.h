// The gRPC side of a Connection, for its own source files.
#pragma once

#include <grpcpp/grpcpp.h>

#include <mutex>

#include "client/cpp/connection.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone {

using Stub = v1::HoneService::Stub;

class Connection::Channel {
 public:
  using Rpc = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  Channel(Config config, std::string address, bool starts_daemon);
  ~Channel();

  const Config& config() const { return config_; }
  const std::string& address() const { return address_; }

  // Makes a call, and makes it once more on a new connection if the daemon was not there.
  // Every call of the API can safely be repeated.
  Status Call(const Rpc& rpc);

  // For a call that may wait for a tune or a device.
  Status SlowCall(const Rpc& rpc);

  template <typename Request, typename Response>
  StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Response*),
                           const Request& request,
                           Status (Channel::*call)(const Rpc&) = &Channel::Call) {
    Response response;
    HONE_RETURN_IF_ERROR((this->*call)([&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

 private:
  class Membership;

  StatusOr<std::shared_ptr<Stub>> Connect();
  void Disconnect(const std::shared_ptr<Stub>& failed);

  const Config config_;
  const std::string address_;
  const bool starts_daemon_;
  std::mutex mutex_;
  std::shared_ptr<Stub> stub_;              // Guarded by mutex_.
  std::unique_ptr<Membership> membership_;  // Guarded by mutex_.
};

// Does `wait`. If the thread's Interruptible fires meanwhile, it cancels the call and returns
// false.
bool Await(grpc::ClientContext& context, const std::function<void()>& wait);

// Ends the lease that this thread holds, if any. What it is about to wait for might wait for that.
void ReleaseLease();

}  // namespace hone
