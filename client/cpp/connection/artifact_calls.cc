// A connection's calls of artifact.proto.
#include "base/hash.h"
#include "client/cpp/connection/connection.h"
#include "client/cpp/connection/offline_bundle.h"
#include "client/cpp/transport/channel.h"
#include "client/cpp/transport/fork.h"
#include "tuning/verdict/artifact.h"

namespace hone {
namespace {

using internal::IsForkedChild;
using internal::Stub;
using internal::Upload;

// The open call that a claim is.
struct ObtainCall {
  std::unique_ptr<grpc::ClientContext> context;
  std::unique_ptr<grpc::ClientReader<v1::ObtainResponse>> stream;

  grpc::Status Read(Stub& stub, const v1::ObtainRequest& request, Obtained& obtained,
                    bool& claimed) {
    stream = stub.Obtain(context.get(), request);
    for (v1::ObtainResponse part; stream->Read(&part);) {
      claimed = part.claimed();
      if (claimed) return grpc::Status::OK;
      if (part.has_artifact()) obtained.artifact = part.artifact();
      obtained.content += part.data();
    }
    return stream->Finish();
  }
};

void End(ObtainCall* call) {
  if (IsForkedChild()) return;  // It is the parent's.
  call->context->TryCancel();
  delete call;
}

}  // namespace

StatusOr<Obtained> Connection::Obtain(const v1::ObtainRequest& request) const {
  if (bundle_) return bundle_->Obtain(request);
  Obtained obtained;
  const auto rpc = [&](Stub& stub, grpc::ClientContext&) {
    obtained = {};
    const std::shared_ptr<ObtainCall> call(new ObtainCall{channel_->NewContext(), {}}, End);
    grpc::Status status;
    bool claimed = false;
    if (!channel_->Await(
            *call->context, [&] { status = call->Read(stub, request, obtained, claimed); },
            request.patience_seconds() > 0 ? "another process to compile" : ""))
      return grpc::Status::CANCELLED;
    if (claimed) obtained.claim = call;
    return status;
  };
  Status status = channel_->Converse(rpc);
  if (absl::IsDataLoss(status)) status = channel_->Converse(rpc);  // It has been removed by now.
  if (absl::IsNotFound(status)) return Obtained();
  HONE_RETURN_IF_ERROR(status);
  return obtained;
}

Status Connection::Deposit(v1::Artifact artifact, std::string_view content) const {
  if (bundle_) return OkStatus();
  artifact.set_hash(Hash(content));
  artifact.set_bytes(std::ssize(content));
  v1::DepositRequest header;
  *header.mutable_artifact() = std::move(artifact);
  return channel_->Call([&](Stub& stub, grpc::ClientContext& context) {
    v1::DepositResponse response;
    const auto stream = stub.Deposit(&context, &response);
    stream->Write(header);  // If this fails, so does the rest.
    return Upload(*stream, content);
  });
}

}  // namespace hone
