#include "server/rpc/execute.h"

#include <algorithm>

namespace hone {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

Status ReadInputs(const ExecuteStream& stream, std::span<const std::span<char>> inputs) {
  std::vector<std::span<char>> unfilled(inputs.begin(), inputs.end());
  for (v1::ExecuteRequest request; stream.read(request);) {
    const v1::Chunk& chunk = request.chunk();
    if (!request.has_chunk()) return BadInput("only chunks may follow Execute's header");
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
  return OkStatus();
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

}  // namespace

Status ServeExecute(Core& core, const ExecuteStream& stream, const Caller& caller) {
  v1::ExecuteRequest first;
  if (!stream.read(first) || !first.has_header())
    return BadInput("Execute's first message must be its header");
  HONE_ASSIGN_OR_RETURN(const Question question, core.resolver().Check(first.header().query()));
  HONE_ASSIGN_OR_RETURN(const SharedTensors shared, core.NewTensors(question));
  const std::span tensors(shared.tensors());
  const size_t inputs = question.subject.problem().inputs_size();
  HONE_RETURN_IF_ERROR(ReadInputs(stream, tensors.first(inputs)));

  v1::ExecuteResponse response;
  HONE_ASSIGN_OR_RETURN(*response.mutable_answer(),
                        core.resolver().Resolve(question, first.header().on_miss(), caller));
  HONE_RETURN_IF_ERROR(core.Execute(question, response.answer().plan(), shared));
  if (stream.write(response) && WriteOutputs(stream, tensors.subspan(inputs))) return OkStatus();
  return absl::CancelledError("the caller has left");
}

}  // namespace hone
