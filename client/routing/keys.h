// What a routed call is filed under, here and in the daemon.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <vector>

#include "base/status.h"
#include "client/routing/call.h"
#include "hone/v1/verdict.pb.h"

namespace hone::routing {

// Bytes that are equal for equal calls, on any device and in any process. Strides of dimensions of
// size 1 do not count. With a level, they are equal for all calls of a bucket: sizes are anchored,
// and of strides and addresses only the order and the fitness for 16-byte transfers count.
class Key {
 public:
  explicit Key(const LibraryCall& call, std::optional<v1::Level> level = {});

  void Add(int64_t word) { Add({reinterpret_cast<const char*>(&word), sizeof word}); }
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  void Add(std::string_view text) { bytes_.append(text); }
  void AddExactly(const Operand& operand);
  void AddRoughly(const Operand& operand, v1::Level level);

  fmt::basic_memory_buffer<char, 1024> bytes_;
};

// For people, such as "8192x1024,1024x4096": the first problem's inputs, anchored as by Key.
std::string SizesText(const LibraryCall& call, std::optional<v1::Level> level);

using Problems = std::vector<v1::Problem>;

// With canonical tensors. Fails if a tensor is beyond what Hone takes.
StatusOr<Problems> ProblemsOf(const LibraryCall& call);

}  // namespace hone::routing
