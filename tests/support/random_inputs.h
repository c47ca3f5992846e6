// Runs strategies on values that a test chooses, on any device.
#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// A tensor's elements in row-major order, however it lies in memory.
using Elements = std::vector<double>;

// From -1 to 1.
Elements RandomElements(Dice& dice, int64_t count);

// The problem's space, and the strategies that it gains with any value of `only`.
Candidates EveryStrategy(const ProblemInstance& instance);

// Of those, the best guess of each kind of GPU kernel. The others of a kind differ only in sizes.
Candidates EachKind(const ProblemInstance& instance);

// A problem's tensors on the rig's device. The gaps between an input's elements hold NaNs.
class Specimen {
 public:
  // The inputs are rounded to their types. `rig` must outlive it.
  Specimen(Rig& rig, const v1::Problem& problem, const std::vector<Elements>& inputs);

  const ProblemInstance& instance() const { return instance_; }

  // Those of EveryStrategy.
  std::vector<v1::Strategy> Strategies() const;

  std::vector<Elements> OutputsOf(const v1::Strategy& strategy);
  std::vector<Elements> ReferenceOutputs();

 private:
  void* Upload(const v1::Tensor& tensor, const Elements& elements);
  std::vector<Elements> Run(const Launcher& launcher, const std::vector<v1::Tensor>& outputs);

  Rig& rig_;
  ProblemInstance instance_;
  std::vector<std::shared_ptr<char>> memory_;  // The inputs', and during a run the rest.
  std::vector<void*> inputs_;
};

// Plants NaNs and infinities in one input of a matmul or a convolution. Every strategy must spoil
// exactly the outputs that the reference does.
void CheckSpreadOfNonFinites(Rig& rig, Dice& dice, const ProblemInstance& instance, int planted);

}  // namespace hone::test
