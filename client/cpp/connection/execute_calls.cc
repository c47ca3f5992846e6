// A connection's calls that carry tensors.
#include <fcntl.h>

#include <numeric>

#include "base/unique_fd.h"
#include "base/unix_socket.h"
#include "client/cpp/connection/connection.h"
#include "client/cpp/transport/channel.h"
#include "client/cpp/transport/pending_call.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

using internal::ExecuteCall;
using internal::kChunkBytes;
using internal::PendingCall;
using internal::Steps;
using internal::Stub;

// Less goes with the header, which takes no longer than the round trip that shared memory adds.
constexpr size_t kWorthSharing = 256 << 10;

// A write fails only when the call has ended, and its status then says why.
template <typename Request>
void WriteChunks(auto& stream, std::span<const std::string_view> inputs) {
  Request request;
  for (size_t i = 0; i < inputs.size(); ++i) {
    request.mutable_chunk()->set_tensor(static_cast<int>(i));
    for (size_t sent = 0; sent < inputs[i].size(); sent += kChunkBytes) {
      request.mutable_chunk()->set_data(std::string(inputs[i].substr(sent, kChunkBytes)));
      if (!stream.Write(request)) return;
    }
  }
}

// `move` is pread or pwrite.
bool MoveAll(auto move, const UniqueFd& file, auto* data, size_t bytes, int64_t offset) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved =
        TEMP_FAILURE_RETRY(move(file.get(), data + done, bytes - done, offset + done));
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

// Whether the caller's bytes are what the daemon expects. If not, their chunks get its message.
bool AreWhole(const v1::Problem& problem, std::span<const std::string_view> inputs,
              const ResidentNames& residents) {
  if (std::ssize(inputs) != problem.inputs_size()) return false;
  for (int slot = 0; slot < problem.inputs_size(); ++slot) {
    const StatusOr<v1::Tensor> tensor = Canonical(problem.inputs(slot));
    const int64_t bytes = residents.contains(slot) || !tensor.ok() ? 0 : SpanBytes(*tensor);
    if (std::ssize(inputs[slot]) != bytes) return false;
  }
  return true;
}

// The memory with the inputs in it; none if this process cannot have it.
UniqueFd FillShared(const v1::SharedMemory& memory, std::span<const std::string_view> inputs) {
  std::error_code ignored;
  if (!memory.target().starts_with("/memfd:") || memory.offsets_size() < std::ssize(inputs) ||
      std::filesystem::read_symlink(memory.path(), ignored) != memory.target())
    return {};
  UniqueFd file(open(memory.path().c_str(), O_RDWR | O_CLOEXEC));
  for (int i = 0; file && i < std::ssize(inputs); ++i) {
    if (!MoveAll(pwrite, file, inputs[i].data(), inputs[i].size(), memory.offsets(i))) return {};
  }
  return file;
}

bool ReadShared(const v1::SharedMemory& memory, const UniqueFd& file, Executed& executed) {
  const v1::Problem& problem = executed.answer.problem();
  for (int i = 0; i < problem.outputs_size(); ++i) {
    std::string& output = executed.outputs[i];
    output.resize(SpanBytes(problem.outputs(i)));
    const int slot = problem.inputs_size() + i;
    if (slot >= memory.offsets_size() ||
        !MoveAll(pread, file, output.data(), output.size(), memory.offsets(slot)))
      return false;
  }
  return executed.shared = true;
}

// False if the call ends before they have all come.
bool ReadOutputs(ExecuteCall& call, Executed& executed, bool are_shared) {
  v1::ExecuteResponse response;
  if (!call.Read(&response)) return false;
  executed.answer.Swap(response.mutable_answer());
  const auto& tensors = executed.answer.problem().outputs();
  executed.outputs.assign(response.outputs().begin(), response.outputs().end());
  executed.outputs.resize(tensors.size());
  for (int i = 0; i < tensors.size() && !are_shared; ++i) {
    for (std::string& output = executed.outputs[i]; std::ssize(output) < SpanBytes(tensors[i]);) {
      if (!call.Read(&response)) return false;
      output += response.chunk().data();
    }
  }
  return true;
}

grpc::Status ExecuteInParts(Stub& stub, Steps& steps, const v1::ExecuteRequest& header,
                            std::span<const std::string_view> inputs, Executed& executed) {
  ExecuteCall call(steps, stub, &Stub::AsyncExecute);
  v1::ExecuteResponse offered;
  const bool open = call.Write(header) && (!header.wants_shared_memory() || call.Read(&offered));
  const UniqueFd shared = FillShared(offered.memory(), inputs);
  if (shared) {
    v1::ExecuteRequest filled;
    filled.set_shared(true);
    call.Write(filled);
  } else if (open) {
    WriteChunks<v1::ExecuteRequest>(call, inputs);
  }
  call.WritesDone();
  ReadOutputs(call, executed, static_cast<bool>(shared));
  const grpc::Status status = call.Finish();
  if (!status.ok() || !shared || ReadShared(offered.memory(), shared, executed)) return status;
  return {grpc::StatusCode::INTERNAL, "cannot read the outputs from shared memory"};
}

}  // namespace

StatusOr<Executed> Connection::Execute(const v1::ResolveRequest& request,
                                       std::span<const std::string_view> inputs,
                                       const ResidentNames& residents, std::optional<bool> profiled,
                                       bool with_plan) const {
  v1::ExecuteRequest header;
  *header.mutable_header() = request;
  header.mutable_residents()->insert(residents.begin(), residents.end());
  header.set_unprofiled(!profiled.value_or(config().profiling));
  header.set_without_plan(!with_plan);
  const size_t bytes = std::transform_reduce(inputs.begin(), inputs.end(), size_t{0}, std::plus(),
                                             [](std::string_view input) { return input.size(); });
  header.set_wants_shared_memory(bytes >= kWorthSharing && UnixSocketPath(address()) &&
                                 request.query().definition().empty() &&
                                 AreWhole(request.query().problem(), inputs, residents));
  for (size_t i = 0; bytes < kWorthSharing && i < inputs.size(); ++i)
    header.add_inputs(inputs[i].data(), inputs[i].size());
  Executed executed;
  const auto at_once = [&](ExecuteCall& call) {
    return call.Write(header) && ReadOutputs(call, executed, false);
  };
  const auto in_parts = [&](Stub& stub, Steps& steps) {
    return ExecuteInParts(stub, steps, header, inputs, executed);
  };
  const PendingCall pending;
  HONE_RETURN_IF_ERROR(channel_->Asking(request.query(), [&] {
    return header.inputs().empty() ? channel_->CallInSteps(in_parts) : channel_->Exchange(at_once);
  }));
  return executed;
}

Status Connection::Keep(const std::string& name, const v1::Tensor& tensor, std::string_view bytes,
                        bool shared) const {
  v1::KeepRequest header;
  header.mutable_header()->set_shared(shared);
  header.mutable_header()->set_name(name);
  *header.mutable_header()->mutable_tensor() = tensor;
  return channel_->SlowCall([&](Stub& stub, grpc::ClientContext& context) {
    v1::KeepResponse response;
    const auto stream = stub.Keep(&context, &response);
    if (stream->Write(header)) WriteChunks<v1::KeepRequest>(*stream, {&bytes, 1});
    stream->WritesDone();
    return stream->Finish();
  });
}

}  // namespace hone
