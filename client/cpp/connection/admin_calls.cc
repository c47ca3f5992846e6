// A Connection's calls that change or copy what the daemon has stored.
#include "client/cpp/connection/connection.h"
#include "client/cpp/transport/channel.h"

namespace hone {
namespace {

using internal::Channel;
using internal::Stub;
using internal::Upload;

// `open` begins the call. What a sink has taken cannot be taken back, so then it is not repeated.
template <typename Response>
Status Download(Channel& channel, const auto& open, const Sink& sink) {
  Status ours;
  const Status theirs = channel.SlowCall([&](Stub& stub, grpc::ClientContext& context) {
    const auto stream = open(stub, context);
    bool begun = false;
    for (Response part; ours.ok() && stream->Read(&part); begun = true) ours = sink(part.data());
    if (!ours.ok()) context.TryCancel();
    const grpc::Status status = stream->Finish();
    return begun && !status.ok() ? grpc::Status(grpc::ABORTED, status.error_message()) : status;
  });
  return ours.ok() ? theirs : ours;
}

}  // namespace

StatusOr<v1::PinResponse> Connection::Pin(const v1::Selection& selection,
                                          const std::string& strategy) const {
  v1::PinRequest request;
  *request.mutable_selection() = selection;
  request.set_strategy(strategy);
  return channel_->Unary(&Stub::AsyncPin, request);
}

StatusOr<v1::UnpinResponse> Connection::Unpin(const v1::Selection& selection) const {
  v1::UnpinRequest request;
  *request.mutable_selection() = selection;
  return channel_->Unary(&Stub::AsyncUnpin, request);
}

StatusOr<v1::ForgetResponse> Connection::Forget(const v1::Selection& selection) const {
  v1::ForgetRequest request;
  *request.mutable_selection() = selection;
  return channel_->Unary(&Stub::AsyncForget, request);
}

Status Connection::Export(const v1::ExportRequest& request, const Sink& sink) const {
  return Download<v1::ExportResponse>(
      *channel_,
      [&](Stub& stub, grpc::ClientContext& context) { return stub.Export(&context, request); },
      sink);
}

StatusOr<v1::ImportResponse> Connection::Import(std::string_view bundle) const {
  v1::ImportResponse response;
  HONE_RETURN_IF_ERROR(channel_->SlowCall([&](Stub& stub, grpc::ClientContext& context) {
    return Upload(*stub.Import(&context, &response), bundle);
  }));
  return response;
}

Status Connection::Backup(const Sink& sink) const {
  return Download<v1::BackupResponse>(
      *channel_, [](Stub& stub, grpc::ClientContext& context) { return stub.Backup(&context, {}); },
      sink);
}

}  // namespace hone
