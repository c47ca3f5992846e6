#pragma once

#include <memory>
#include <vector>

#include "kernels/launch/launcher.h"
#include "kernels/measure/device.h"

namespace hone {

// One problem's tensors on a device, and the reference's outputs for them. Not thread-safe.
//
// Tensors have exactly the alignment that the problem states, and guard bytes on both sides.
class Testbed {
 public:
  // Runs `reference` once for each check. The device and its instruments must outlive the result.
  static StatusOr<std::unique_ptr<Testbed>> Open(Device& device, Instruments& instruments,
                                                 const v1::Problem& problem,
                                                 const Launcher& reference,
                                                 std::vector<worker::Check> checks);

  // Fails with kDataLoss, and the size of the error, unless the candidate writes every element of
  // its outputs right and changes nothing else. After a failure the testbed must be discarded.
  Status Verify(const Launcher& candidate);

  // One sample of each of these verified candidates, in microseconds.
  StatusOr<std::vector<double>> Time(std::span<const Launcher* const> candidates, bool warm);

 private:
  struct Guarded {
    std::shared_ptr<char> memory;
    char* data = nullptr;
    int64_t bytes = 0;
  };

  Testbed(Device& device, Instruments& instruments, v1::Problem problem,
          std::vector<worker::Check> checks)
      : device_(device),
        instruments_(instruments),
        problem_(std::move(problem)),
        checks_(std::move(checks)) {}

  StatusOr<Guarded> Allocate(int64_t bytes, int alignment);
  Status ComputeExpected(const Launcher& reference);
  Sweep InputSweep(Sweep::Kind kind, int input, size_t check) const;
  Status FillInputs(size_t check);
  Status Run(const Launcher& candidate);
  Status CheckOutput(int output, size_t check);
  Status CheckUntouched(const char* what, void* data, int64_t bytes);
  Status CheckGuards(const char* what, const Guarded& buffer);

  Device& device_;
  Instruments& instruments_;
  v1::Problem problem_;
  std::vector<worker::Check> checks_;
  std::vector<Guarded> tensors_;  // By slot.
  std::vector<void*> addresses_;  // By slot.
  Guarded workspace_;             // As large as any candidate so far has needed.
  std::vector<std::vector<std::shared_ptr<char>>> expected_;  // By check, then by output.
};

}  // namespace hone
