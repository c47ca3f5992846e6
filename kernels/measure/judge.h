// The part of a testbed that knows what tensors should hold.
#pragma once

#include "kernels/launch/launcher.h"
#include "kernels/measure/device.h"

namespace hone::kernels {

// A problem's tensors on a device, and its reference.
struct Bench {
  Device& device;
  Instruments& instruments;
  v1::Problem problem;
  Launcher reference;
  v1::Problem slab;                   // What the reference is for: the problem, or some rows.
  std::vector<void*> addresses = {};  // By slot.
};

// One check, on a bench that outlives it. A judge names sweeps and reads their findings, so that
// the testbed can run them with its own in one wait. A `workspace` is the reference's.
class Judge {
 public:
  virtual ~Judge() = default;

  // Only queues the work.
  virtual Status FillInputs() = 0;

  // Runs the reference, whose outputs are from then on the expected ones.
  virtual Status Learn(void* workspace) = 0;

  // Finds the elements of an input that have changed.
  virtual Sweep InputSweep(int input) const = 0;

  virtual std::vector<Sweep> OutputSweeps() const = 0;

  // Takes what those sweeps found, and may run more on the unchanged inputs. What is wrong is a
  // kDataLoss, with the size of the error.
  virtual Status CheckOutputs(std::span<const Findings> findings, void* workspace) = 0;
};

// For a built-in family: inputs come from a seed and take no memory, unless the check has samples.
// The reference writes f64, and the judge holds one slab of that. If the problem has several, it
// runs the reference again for any outputs whose bits differ from all that have passed.
StatusOr<std::unique_ptr<Judge>> NewSeededJudge(const Bench& bench, worker::Check check,
                                                uint64_t seed);

// How far such a check lets an output's elements be off.
worker::Check::Allowance AllowanceOf(const worker::Check& check, int output);

// Gives tensors in the host's memory such inputs.
Status FillOnHost(const worker::Check& check, const v1::Problem& problem,
                  std::span<const std::span<char>> inputs);

// Finds the elements at `data` that differ from those at `expected`.
Sweep ExactMatch(const v1::Tensor& tensor, void* data, const void* expected);

// For a definition, whose check has operands. Its reference may run `on_host`.
StatusOr<std::unique_ptr<Judge>> NewSampleJudge(const Bench& bench, worker::Check check,
                                                bool on_host);

// `what` is such as "output elements".
Status ErrorOf(const Findings& findings, int64_t count, std::string_view what);

}  // namespace hone::kernels
