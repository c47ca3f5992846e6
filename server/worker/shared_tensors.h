#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"
#include "hone/v1/messages.pb.h"

namespace hone::server {

// Memory that the daemon, its workers and a caller can all map. Nobody can resize it.
class SharedBlock {
 public:
  using Ptr = std::shared_ptr<const SharedBlock>;

  static StatusOr<Ptr> Create(int64_t bytes);            // All zeros.
  static StatusOr<Ptr> Map(UniqueFd fd, int64_t bytes);  // What another process has created.

  SharedBlock(const SharedBlock&) = delete;
  SharedBlock& operator=(const SharedBlock&) = delete;
  ~SharedBlock();

  int fd() const { return fd_.get(); }
  char* data() const { return bytes_.data(); }

 private:
  SharedBlock(UniqueFd fd, std::span<char> bytes) : fd_(std::move(fd)), bytes_(bytes) {}

  const UniqueFd fd_;
  const std::span<char> bytes_;
};

// A problem's tensors in a SharedBlock.
class SharedTensors {
 public:
  static int64_t BytesOf(const v1::Problem& problem);

  // All zeros. Fails with kResourceExhausted if they need more than `max_bytes`.
  static StatusOr<SharedTensors> Create(const v1::Problem& problem, int64_t max_bytes);

  // Maps what another process created for the same problem.
  static StatusOr<SharedTensors> Map(const v1::Problem& problem, UniqueFd fd);

  // The block has at least BytesOf(problem). If it is one of the ReusedBlocks, it has a number.
  SharedTensors(const v1::Problem& problem, SharedBlock::Ptr block, std::optional<int> number = {});

  // By slot: the inputs, then the outputs. Each is aligned to 256 bytes.
  const std::vector<std::span<char>>& tensors() const { return tensors_; }
  int fd() const { return block_->fd(); }
  std::optional<int> number() const { return number_; }

  // How another process of this user finds it.
  v1::SharedMemory Address() const;

 private:
  SharedBlock::Ptr block_;
  std::optional<int> number_;
  std::vector<std::span<char>> tensors_;
};

}  // namespace hone::server
