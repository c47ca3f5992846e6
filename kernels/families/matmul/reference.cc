#include "kernels/families/matmul/reference.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/product/arguments.h"
#include "kernels/product/checks.h"
#include "kernels/product/exact_formula.h"
#include "kernels/product/exact_sum.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {
namespace {

using product::Bounding;
using product::ExactSum;
using product::Product;
using product::Shape;

constexpr i64 kSide = 64;   // Of a square of C, whose factors are widened once for all its sums.
constexpr i64 kDepth = 32;  // How much of k is widened at a time: two panels fill a core's L1.
constexpr i64 kPatch = 4;   // So many rows and columns of sums fit in registers.

using Panel = std::array<std::array<double, kSide>, kDepth>;
template <typename Sum>
using Patch = std::array<std::array<Sum, kPatch>, kPatch>;

// `at(k, line)` is the index of an element.
void FillPanel(Panel& panel, const void* data, int dtype, i64 depth, i64 lines, const auto& at) {
  WithElement(dtype, [&]<typename Element>(Element) {
    for (i64 k = 0; k < depth; ++k) {
      for (i64 line = 0; line < lines; ++line)
        panel[k][line] = Widen(static_cast<const Element*>(data)[at(k, line)]);
    }
  });
}

template <typename Sum>
Patch<Sum> Advanced(Patch<Sum> sums, const Panel& a, const Panel& b, i64 depth, i64 row,
                    i64 column) {
  for (i64 k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (i64 i = 0; i < kPatch; ++i) {
#pragma GCC unroll 4
      for (i64 j = 0; j < kPatch; ++j) sums[i][j].Add(a[k][row + i], b[k][column + j]);
    }
  }
  return sums;
}

// The v1::DTypes of the factors.
struct FactorTypes {
  int a, b;
};

template <typename Sum>
void Multiply(const void* a, const void* b, FactorTypes types, const Shape& s,
              const Destination& destination, const Bounding& bounding, const Formula& formula) {
  const i64 down = CeilDiv(s.m, kSide);
  const i64 across = CeilDiv(s.n, kSide);
  tbb::parallel_for(i64{0}, s.batch * down * across, [&](i64 square) {
    const i64 batch = square / (down * across);
    const i64 row = square / across % down * kSide;
    const i64 column = square % across * kSide;
    const i64 rows = std::min(kSide, s.m - row);
    const i64 columns = std::min(kSide, s.n - column);
    std::array<std::array<Patch<Sum>, kSide / kPatch>, kSide / kPatch> patches;
    Panel of_a{};
    Panel of_b{};
    for (i64 first = 0; first < s.k; first += kDepth) {
      const i64 depth = std::min(kDepth, s.k - first);
      FillPanel(of_a, a, types.a, depth, rows,
                [&](i64 k, i64 i) { return s.a.At(batch, row + i, first + k); });
      FillPanel(of_b, b, types.b, depth, columns,
                [&](i64 k, i64 j) { return s.b.At(batch, first + k, column + j); });
      for (i64 i = 0; i < rows; i += kPatch) {
        for (i64 j = 0; j < columns; j += kPatch) {
          Patch<Sum>& patch = patches[i / kPatch][j / kPatch];
          patch = Advanced(patch, of_a, of_b, depth, i, j);
        }
      }
    }
    for (i64 i = 0; i < rows; ++i) {
      for (i64 j = 0; j < columns; ++j) {
        const Sum& sum = patches[i / kPatch][j / kPatch][i % kPatch][j % kPatch];
        WriteExactly(formula, destination, bounding, sum.Value(), batch, row + i, column + j,
                     s.c.At(batch, row + i, column + j));
      }
    }
  });
}

}  // namespace

v1::Problem WithExactOutputs(v1::Problem problem) {
  for (v1::Tensor& output : *problem.mutable_outputs())
    output = *Canonical(MakeTensor(v1::DTYPE_F64, {output.shape().begin(), output.shape().end()}));
  return problem;
}

void AddExactProduct(v1::Plan& plan, const Product& given, const Product& exact,
                     const v1::Argument& bounding, v1::DeviceKind kind) {
  const Shape& s = exact.shape;
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(plan, kReferenceFunction,
                {SlotArgument(exact.a.slot), SlotArgument(exact.b.slot),
                 ScalarArgument(FactorTypes{given.a.dtype, given.b.dtype}), ScalarArgument(s),
                 DestinationArgument(exact), bounding, ScalarArgument(FormulaOf(given))});
    return;
  }
  v1::KernelStep kernel = KernelNamed("matmul", "reference");
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT_A"] = ElementName(exact.a.dtype);
  constants["ELEMENT_B"] = ElementName(exact.b.dtype);
  SetExactFormula(given, kernel);
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 32) * CeilDiv(s.n, 32), INT32_MAX));
  kernel.mutable_block()->set_x(128);
  AddKernel(plan, std::move(kernel), SlotArgument(exact.a.slot), SlotArgument(exact.b.slot),
            ScalarArgument(s), DestinationArgument(exact), bounding);
}

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind) {
  const Product given = ProductOf(problem);
  const Product exact = ProductOf(WithExactOutputs(problem));
  v1::Plan plan = EmptyPlan(given);
  plan.mutable_loops()->Assign(exact.loops.begin(), exact.loops.end());
  AddExactProduct(plan, given, exact, AddBounding(plan, given, ElementCount(problem.outputs(0))),
                  kind);
  return {.plan = plan, .checks = ChecksFor(given)};
}

void RunReference(std::span<void* const> arguments) {
  const auto types = ValueOf<FactorTypes>(arguments[2]);
  const auto multiply =
      types.a == v1::DTYPE_F64 ? Multiply<ExactSum<double>> : Multiply<ExactSum<float>>;
  multiply(ValueOf<const void*>(arguments[0]), ValueOf<const void*>(arguments[1]), types,
           ValueOf<Shape>(arguments[3]), ValueOf<Destination>(arguments[4]),
           ValueOf<Bounding>(arguments[5]), ValueOf<Formula>(arguments[6]));
}

}  // namespace hone::kernels::matmul
