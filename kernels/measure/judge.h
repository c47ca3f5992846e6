// The part of a testbed that knows what tensors should hold.
#pragma once

#include "kernels/launch/launcher.h"
#include "kernels/measure/device.h"

namespace hone {

// A problem's tensors on a device.
struct Bench {
  Device& device;
  Instruments& instruments;
  v1::Problem problem;
  std::vector<void*> addresses = {};  // By slot.
};

// One check, on a bench that outlives it. What is wrong is a kDataLoss, with the size of the error.
class Judge {
 public:
  virtual ~Judge() = default;

  virtual Status FillInputs() = 0;

  // Runs the reference, whose outputs are from then on the expected ones.
  virtual Status Learn(const Launcher& reference, void* workspace) = 0;

  virtual StatusOr<Findings> FindChanged(int input) = 0;
  virtual Status CheckOutput(int output) = 0;
};

// For a built-in family: inputs come from a seed and take no memory, and the reference writes f64.
std::unique_ptr<Judge> NewSeededJudge(const Bench& bench, worker::Check check, uint64_t seed);

// The sweep with which that fills an input at `data`. The gaps that its strides leave are filled
// too: reading one gives a wrong result.
Sweep FillingOf(const worker::Check& check, const v1::Problem& problem, int input, void* data,
                uint64_t seed);

// For a definition, whose check has operands. Its reference may run `on_host`.
StatusOr<std::unique_ptr<Judge>> NewSampleJudge(const Bench& bench, worker::Check check,
                                                bool on_host);

// `what` is such as "output elements".
Status ErrorOf(const Findings& findings, int64_t count, std::string_view what);

}  // namespace hone
