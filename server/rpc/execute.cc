#include "server/rpc/execute.h"

#include <algorithm>

namespace hone::server {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

bool SaysShared(const v1::KeepRequest&) { return false; }
bool SaysShared(const v1::ExecuteRequest& request) { return request.shared(); }

// Returns whether the caller has written them into the shared memory itself.
template <typename Request>
StatusOr<bool> ReadInputs(const std::function<bool(Request&)>& read,
                          std::span<const std::span<char>> inputs) {
  std::vector<std::span<char>> unfilled(inputs.begin(), inputs.end());
  for (Request request; read(request);) {
    if (SaysShared(request)) return true;
    const v1::Chunk& chunk = request.chunk();
    if (!request.has_chunk()) return BadInput("only chunks may follow the header");
    if (chunk.tensor() < 0 || chunk.tensor() >= std::ssize(inputs)) {
      return BadInput("a chunk is for tensor {}, and there are {} inputs", chunk.tensor(),
                      inputs.size());
    }
    std::span<char>& rest = unfilled[chunk.tensor()];
    if (chunk.data().size() > rest.size()) {
      return BadInput("input {} has more than its {} bytes", chunk.tensor() + 1,
                      inputs[chunk.tensor()].size());
    }
    std::ranges::copy(chunk.data(), rest.begin());
    rest = rest.subspan(chunk.data().size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!unfilled[i].empty()) {
      return BadInput("input {} is truncated: {} of its {} bytes are missing", i + 1,
                      unfilled[i].size(), inputs[i].size());
    }
  }
  return false;
}

// Gives the inputs that came with the header as if each were a chunk.
std::function<bool(v1::ExecuteRequest&)> ChunksOf(v1::ExecuteRequest& header) {
  return [&header, next = 0](v1::ExecuteRequest& request) mutable {
    if (next == header.inputs_size()) return false;
    request.mutable_chunk()->set_data(std::move(*header.mutable_inputs(next)));
    request.mutable_chunk()->set_tensor(next++);
    return true;
  };
}

bool FitInAChunk(std::span<const std::span<char>> outputs) {
  size_t bytes = 0;
  for (const std::span<char> output : outputs) bytes += output.size();
  return bytes <= kChunkBytes;
}

bool WriteOutputs(const ExecuteStream& stream, std::span<const std::span<char>> outputs) {
  v1::ExecuteResponse response;
  for (size_t i = 0; i < outputs.size(); ++i) {
    response.mutable_chunk()->set_tensor(static_cast<int>(i));
    for (size_t sent = 0; sent < outputs[i].size(); sent += kChunkBytes) {
      response.mutable_chunk()->set_data(&outputs[i][sent],
                                         std::min(kChunkBytes, outputs[i].size() - sent));
      if (!stream.write(response)) return false;
    }
  }
  return true;
}

// Also puts their tensors in the query.
StatusOr<ResidentInputs> ResidentsOf(Core& core, v1::ExecuteRequest& first, const User& user) {
  v1::Query& sent = *first.mutable_header()->mutable_query();
  ResidentInputs parts;
  for (const auto& [slot, name] : first.residents()) {
    if (!sent.definition().empty())
      return BadInput("only built-in operations take resident tensors");
    if (slot < 0 || slot >= sent.problem().inputs_size())
      return BadInput("a resident is for input {}, and there are {}", slot + 1LL,
                      sent.problem().inputs_size());
    HONE_ASSIGN_OR_RETURN(const ResidentPtr resident, core.residents().Find(name, user));
    *sent.mutable_problem()->mutable_inputs(slot) = resident->tensor;
    parts[slot] = {resident, 0, std::ssize(resident->bytes())};
  }
  return parts;
}

// Placements are timed with all inputs on the host, and are for built-in operations.
Status ChoosePlacing(v1::Query& sent, const ResidentInputs& residents) {
  if (sent.device().kind() == v1::DEVICE_KIND_MACHINE && !residents.empty())
    return BadInput("a call with resident tensors runs on the CPU or on a GPU, and is not placed");
  if (sent.device().kind() == v1::DEVICE_KIND_UNSPECIFIED && residents.empty() &&
      sent.definition().empty() && sent.objective() <= v1::OBJECTIVE_TIME)
    sent.mutable_device()->set_kind(v1::DEVICE_KIND_MACHINE);
  return OkStatus();
}

}  // namespace

Status ServeExecute(Core& core, v1::ExecuteRequest& first, const ExecuteStream& stream,
                    const Caller& caller) {
  if (!first.has_header()) return BadInput("Execute's first message must be its header");
  HONE_ASSIGN_OR_RETURN(const ResidentInputs residents, ResidentsOf(core, first, caller.user));
  v1::Query& sent = *first.mutable_header()->mutable_query();
  HONE_RETURN_IF_ERROR(ChoosePlacing(sent, residents));
  HONE_ASSIGN_OR_RETURN(const CheckedQuery query, core.checker().CheckToExecute(sent, caller.user));
  HONE_ASSIGN_OR_RETURN(const SharedTensors shared,
                        core.executor().NewTensors(query, residents, first.wants_shared_memory()));
  const std::span tensors(shared.tensors());
  const size_t inputs = query.instance.problem().inputs_size();
  v1::ExecuteResponse response;
  if (first.wants_shared_memory()) {
    *response.mutable_memory() = caller.user.own ? shared.Address() : v1::SharedMemory();
    stream.write(response);
  }
  const bool whole = !first.inputs().empty();
  HONE_ASSIGN_OR_RETURN(const bool in_place,
                        ReadInputs(whole ? ChunksOf(first) : stream.read, tensors.first(inputs)));
  if (in_place && response.memory().path().empty())
    return BadInput("this call has no shared memory; send its inputs in chunks");

  const Execution execution{.sent = sent,
                            .query = query,
                            .on_miss = first.header().on_miss(),
                            .residents = residents,
                            .tensors = shared,
                            .profiled = !first.unprofiled(),
                            .wants_plan = !first.without_plan()};
  HONE_ASSIGN_OR_RETURN(*response.mutable_answer(), core.merger().Execute(execution, caller));
  v1::Problem& problem = *response.mutable_answer()->mutable_problem();
  *problem.mutable_inputs() = query.instance.problem().inputs();
  *problem.mutable_outputs() = query.instance.problem().outputs();
  ++core.counters().executions;
  const std::span outputs = tensors.subspan(inputs);
  const bool with_answer = whole && FitInAChunk(outputs);
  for (size_t i = 0; with_answer && i < outputs.size(); ++i)
    response.add_outputs(outputs[i].data(), outputs[i].size());
  if (stream.write(response) && (with_answer || in_place || WriteOutputs(stream, outputs)))
    return OkStatus();
  return absl::CancelledError("the caller has left");
}

Status ServeKeep(Core& core, const std::function<bool(v1::KeepRequest&)>& read, const User& user) {
  v1::KeepRequest first;
  if (!read(first) || !first.has_header())
    return BadInput("Keep's first message must be its header");
  HONE_ASSIGN_OR_RETURN(ResidentPtr resident, core.residents().Begin(first.header(), user));
  HONE_RETURN_IF_ERROR(ReadInputs(read, resident->memory.tensors()).status());
  HONE_RETURN_IF_ERROR(core.residents().Keep(first.header().name(), std::move(resident), user));
  core.lane_runner().ForgetDropped();
  return OkStatus();
}

}  // namespace hone::server
