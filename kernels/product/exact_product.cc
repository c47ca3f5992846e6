#include "kernels/product/exact_product.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/product/arguments.h"
#include "kernels/product/checks.h"
#include "kernels/product/exact_factor.h"
#include "kernels/product/exact_formula.h"
#include "kernels/product/exact_sum.h"
#include "tuning/family/plan.h"

namespace hone::kernels::product {
namespace {

constexpr i64 kSide = 64;   // Of a square of C, whose factors are widened once for all its sums.
constexpr i64 kDepth = 32;  // How much of k is widened at a time: two panels fill a core's L1.
constexpr i64 kPatch = 4;   // So many rows and columns of sums fit in registers.

using Panel = std::array<std::array<double, kSide>, kDepth>;
template <typename Sum>
using Patch = std::array<std::array<Sum, kPatch>, kPatch>;

struct ExactCall {
  Shape shape;
  int a_dtype, b_dtype;
};

void FillPanel(Panel& panel, const CodedMatrix& factor, int dtype, i64 batch, i64 line, i64 lines,
               i64 first, i64 depth) {
  WithElement(dtype, [&]<typename Element>(Element) {
    for (i64 k = 0; k < depth; ++k) {
      for (i64 i = 0; i < lines; ++i)
        panel[k][i] = ExactValue<Element>(factor, batch, line + i, first + k);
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

template <typename Sum>
void MultiplyExactly(std::span<void* const> arguments) {
  const auto call = ValueOf<ExactCall>(arguments[0]);
  const auto a = ValueOf<CodedMatrix>(arguments[1]);
  const auto b = ValueOf<CodedMatrix>(arguments[2]);
  const auto groups = ValueOf<Groups>(arguments[3]);
  const auto destination = ValueOf<Destination>(arguments[4]);
  const auto bounding = ValueOf<Bounding>(arguments[5]);
  const auto formula = ValueOf<Formula>(arguments[6]);
  const Shape& s = call.shape;

  const auto multiply = [&](i64 batch, i64 row, i64 rows, i64 column) {
    const i64 columns = std::min(kSide, s.n - column);
    std::array<std::array<Patch<Sum>, kSide / kPatch>, kSide / kPatch> patches;
    Panel of_a{};
    Panel of_b{};
    for (i64 first = 0; first < s.k; first += kDepth) {
      const i64 depth = std::min(kDepth, s.k - first);
      FillPanel(of_a, a, call.a_dtype, batch, row, rows, first, depth);
      FillPanel(of_b, b, call.b_dtype, batch, column, columns, first, depth);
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
  };
  const i64 down = CeilDiv(s.m, kSide);
  const i64 across = CeilDiv(s.n, kSide);
  tbb::parallel_for(i64{0}, s.batch * down * across, [&](i64 square) {
    const i64 top = square / across % down * kSide;
    ForEachMatrix(groups, square / (down * across), top, std::min(top + kSide, s.m),
                  [&](i64 batch, i64 row, i64 end) {
                    multiply(batch, row, end - row, square % across * kSide);
                  });
  });
}

}  // namespace

void AddExactProduct(v1::Plan& plan, const Product& given, const Product& exact,
                     const v1::Argument& bounding, v1::DeviceKind kind) {
  Shape s = exact.shape;
  if (exact.groups) s.batch = 1;
  const v1::Argument a = FactorArgument(exact);
  const v1::Argument b = FactorArgument(Transposed(exact));
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(
        plan, kExactFunction,
        {ScalarArgument(ExactCall{s, exact.a_type(), exact.b_type()}), a, b, GroupsArgument(exact),
         DestinationArgument(exact), bounding, ScalarArgument(FormulaOf(given))});
    return;
  }
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/product/exact_product.cu");
  kernel.set_function("hone_exact_product");
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT_A"] = ElementName(exact.a_type());
  constants["ELEMENT_B"] = ElementName(exact.b_type());
  SetExactFormula(given, kernel);
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 32) * CeilDiv(s.n, 32), INT32_MAX));
  kernel.mutable_block()->set_x(128);
  AddKernel(plan, std::move(kernel), ScalarArgument(s), a, b, GroupsArgument(exact),
            DestinationArgument(exact), bounding);
}

void RunExactProduct(std::span<void* const> arguments) {
  (ValueOf<ExactCall>(arguments[0]).b_dtype == v1::DTYPE_F64
       ? MultiplyExactly<ExactSum<double>>
       : MultiplyExactly<ExactSum<float>>)(arguments);
}

}  // namespace hone::kernels::product
