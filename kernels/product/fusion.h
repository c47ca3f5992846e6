// What a problem asks to become of its product's sums: the attribute `epilogue`, or the attributes
// and roles that spell an Affine. The inputs after the two factors are its terms.
#pragma once

#include <span>

#include "kernels/common/roles.h"
#include "kernels/device/matrix.h"
#include "kernels/product/notation.h"

namespace hone::kernels::product {

inline constexpr int kFirstTermSlot = 2;

// Where a matrix is at launch.
struct Buffer {
  int slot;
  v1::DType dtype;
  int alignment;
  int64_t offset = 0;  // In bytes.
};

// A tensor that has the output's shape, if it is repeated as its strides say.
struct Term {
  Buffer buffer;
  Strides strides;
  int64_t jump = 0;  // As in JumpingMatrix.
};

struct Fusion {
  Program program = {};
  std::optional<Affine> affine = Affine{};  // The same, if it has that form.
  std::vector<Term> terms = {};
  std::vector<int> scales = {};    // The terms that are those of 8-bit factors.
  std::vector<Term> further = {};  // The outputs after the first.
  int64_t run = 1;                 // The rows between jumps.

  bool jumps() const;
};

// For Describe. It checks the attribute `epilogue` and leaves out its spaces. `taken` are the
// operation's own roles that it cannot name.
Status SettleEpilogue(v1::Problem& problem, std::span<const std::string_view> taken);

// Takes a problem whose epilogue is settled.
std::optional<Notation> NotationOf(const v1::Problem& problem);

// For Describe, once the first output is there: gives the problem its further outputs or checks
// them, and checks the types of an epilogue's inputs.
Status SettleFurtherOutputs(v1::Problem& problem, const Roles& roles);

// For a shorthand: gives the problem its epilogue's inputs. `bias` is the one that differs.
void AddEpiloguesInputs(v1::Problem& problem, const v1::Tensor& output, const v1::Tensor& bias);

// The attribute `activation`.
StatusOr<std::optional<Op>> ActivationOf(const v1::Problem& problem);

// Takes a described problem. `tensors` are its inputs after the factors, and its further outputs.
Fusion FusionOf(const v1::Problem& problem, const Roles& roles, std::span<const Term> tensors);

// The tensor with the output's shape, and strides of zero where it is repeated.
StatusOr<v1::Tensor> Broadcast(const v1::Tensor& tensor, const v1::Tensor& output);

// Whether no term varies along the output's first dimension.
bool AreTermsAlikeInAllRows(const v1::Problem& problem);

}  // namespace hone::kernels::product
