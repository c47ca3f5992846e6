// The part of a testbed that knows what tensors should hold.
#pragma once

#include "kernels/launch/launcher.h"
#include "kernels/measure/device.h"

namespace hone {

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

// For a built-in family: inputs come from a seed and take no memory, and the reference writes f64.
// The judge holds one slab of that. If the problem has several, it runs the reference again for
// any outputs whose bits differ from all that have passed.
std::unique_ptr<Judge> NewSeededJudge(const Bench& bench, worker::Check check, uint64_t seed);

// How far such a check lets an output's elements be off.
worker::Check::Allowance AllowanceOf(const worker::Check& check, int output);

// The sweep with which that judge fills an input at `data`. The gaps that its strides leave are
// filled too: reading one gives a wrong result.
Sweep FillingOf(const worker::Check& check, const v1::Problem& problem, int input, void* data,
                uint64_t seed);

// For a definition, whose check has operands. Its reference may run `on_host`.
StatusOr<std::unique_ptr<Judge>> NewSampleJudge(const Bench& bench, worker::Check check,
                                                bool on_host);

// `what` is such as "output elements".
Status ErrorOf(const Findings& findings, int64_t count, std::string_view what);

}  // namespace hone
