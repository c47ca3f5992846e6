// Calls that wait on their caller's thread and can still be interrupted. gRPC's blocking calls
// would need another thread for that, which costs half as much as a look-up.
#pragma once

#include <grpcpp/grpcpp.h>

#include "client/cpp/transport/waiting.h"

namespace hone::internal {

// The steps of one asynchronous call, taken one at a time.
class Steps {
 public:
  // `what` completes "waiting for". `context` must outlive this.
  Steps(grpc::ClientContext& context, std::function<std::string()> what)
      : context_(context), what_(std::move(what)) {}

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Waits for the step that was just begun, and says if it went well. If the thread is interrupted,
  // it cancels the call.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    const auto over = [&](std::chrono::milliseconds slice) {
      return queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + slice) ==
             grpc::CompletionQueue::GOT_EVENT;
    };
    if (!interrupted_ && WaitFor(what_, over).ok()) return ok;
    interrupted_ = true;
    context_.TryCancel();
    queue_.Next(&tag, &ok);
    return false;
  }

  // The last step. `begin` starts it, given where the status is to go.
  grpc::Status Finish(const auto& begin) {
    grpc::Status status;
    begin(&status);
    Await();
    return interrupted_ ? grpc::Status::CANCELLED : status;
  }

 private:
  grpc::ClientContext& context_;
  const std::function<std::string()> what_;
  grpc::CompletionQueue queue_;
  bool interrupted_ = false;
};

// As grpc::ClientReaderWriter, for one thread.
template <typename Request, typename Response>
class Duplex {
 public:
  using Call = std::unique_ptr<grpc::ClientAsyncReaderWriter<Request, Response>>;

  // `method` is a stub's AsyncX. `steps` must outlive this. The call begins with its first write.
  template <typename Stub>
  Duplex(Steps& steps, Stub& stub,
         Call (Stub::*method)(grpc::ClientContext*, grpc::CompletionQueue*, void*))
      : steps_(steps) {
    steps.context()->set_initial_metadata_corked(true);
    call_ = (stub.*method)(steps.context(), steps.queue(), this);
  }

  bool Write(const Request& request) {
    call_->Write(request, this);
    return steps_.Await();
  }

  void WritesDone() {
    call_->WritesDone(this);
    steps_.Await();
  }

  bool Read(Response* response) {
    call_->Read(response, this);
    return steps_.Await();
  }

  grpc::Status Finish() {
    return steps_.Finish([&](grpc::Status* status) { call_->Finish(status, this); });
  }

 private:
  Steps& steps_;
  Call call_;
};

}  // namespace hone::internal
