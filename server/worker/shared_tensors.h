#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"
#include "hone/v1/messages.pb.h"

namespace hone::server {

// A problem's tensors in memory that the daemon, its workers and a caller can all map.
class SharedTensors {
 public:
  // All zeros. Fails with kResourceExhausted if they need more than `max_bytes`.
  static StatusOr<SharedTensors> Create(const v1::Problem& problem, int64_t max_bytes);

  // Maps what another process created for the same problem.
  static StatusOr<SharedTensors> Map(const v1::Problem& problem, UniqueFd fd);

  // By slot: the inputs, then the outputs. Each is aligned to 256 bytes.
  const std::vector<std::span<char>>& tensors() const { return tensors_; }
  int fd() const { return fd_.get(); }

  // How another process of this user finds it. That one can write, but never resize it.
  v1::SharedMemory Address() const;

 private:
  UniqueFd fd_;
  std::shared_ptr<void> mapping_;
  std::vector<std::span<char>> tensors_;
};

}  // namespace hone::server
