// A formula's steps, before the types and strides of its tensors are known.
#pragma once

#include <optional>
#include <vector>

#include "kernels/device/formula.h"

namespace hone::kernels::product {

// At first it gives the sum as it is.
struct Program {
  std::vector<Step> steps = {Step{}};
  std::vector<int> results = {0};  // The step of each output.

  // These return the step's number. An equal step that is there already serves.
  int Add(Op op, int a = 0, int b = 0, int c = 0);
  int AddTerm(int number);
  int AddConstant(double value);
  int Add(const Step& step);

  bool Has(Op op) const;
  bool is_plain() const { return results.size() == 1 && steps[results[0]].op == Op::kSum; }
};

// The one form that has attributes of its own, and that vendors' libraries know. The numbers are
// those of terms.
//
//   activation(alpha * scale_a * scale_b * sum + beta * addend + bias)
struct Affine {
  bool has_alpha = false;  // It has, if there is an addend.
  std::optional<int> scale_a = {}, scale_b = {}, addend = {}, bias = {};
  std::optional<Op> activation = {};

  Program ToProgram() const;
};

bool UsesSum(const Program& program);

// Whether a NaN in the sum always reaches an output.
bool KeepsNans(const Program& program);

// The terms on which a root, a logarithm or a divisor depends.
std::vector<int> TermsThatShouldBePositive(const Program& program);

}  // namespace hone::kernels::product
