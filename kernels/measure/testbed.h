#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/measure/judge.h"

namespace hone::kernels {

// One problem's tensors on a device, and the reference's outputs for them. Not thread-safe.
//
// Tensors have exactly the alignment that the problem states, and guard bytes on both sides.
class Testbed {
 public:
  // Runs `reference` once for each check. The last two arguments are as in Reference. The device
  // and its instruments must outlive the result.
  static StatusOr<std::unique_ptr<Testbed>> Open(Device& device, Instruments& instruments,
                                                 const v1::Problem& problem,
                                                 const Launcher& reference,
                                                 const std::vector<worker::Check>& checks,
                                                 bool reference_on_host = false,
                                                 const std::optional<v1::Problem>& slab = {});

  // Fails with kDataLoss, and the size of the error, unless the candidate writes every element of
  // its outputs right and changes nothing else. It waits for the device once for each check, and
  // for each slab too if no candidate has passed with the same bits.
  Status Verify(const Launcher& candidate);

  // False once a candidate has faulted or written where it must not. Discard the testbed then.
  bool unharmed() const { return unharmed_; }

  // One sample of each of these verified candidates, in microseconds.
  StatusOr<std::vector<double>> Time(std::span<const Launcher* const> candidates, bool warm);

  // Queues another run of a candidate that was just timed. What it updates, it updates in place.
  Status Run(const Launcher& candidate);

 private:
  struct Guarded {
    std::shared_ptr<char> memory;
    char* data = nullptr;
    int64_t bytes = 0;
  };

  explicit Testbed(Bench bench) : bench_(std::move(bench)) {}

  StatusOr<Guarded> Allocate(int64_t bytes, int alignment);
  Status GrowWorkspace(int64_t bytes);
  Status AddJudge(const worker::Check& check, bool on_host);
  Status Prime(Judge& judge, int64_t workspace_bytes);

  // Runs `sweeps` and gives their findings, unless an input or a guard has changed.
  StatusOr<std::vector<Findings>> Inspect(const Judge& judge, int64_t workspace_bytes,
                                          std::vector<Sweep> sweeps);

  Bench bench_;
  std::vector<std::unique_ptr<Judge>> judges_;
  std::vector<Guarded> tensors_;    // By slot.
  std::vector<std::string> names_;  // By slot, for messages.
  std::vector<void*> in_place_;     // By slot: an input that is updated has its output's address.
  Guarded workspace_;  // It grows to what candidates need, and is empty if that has failed.
  bool unharmed_ = true;
};

}  // namespace hone::kernels
