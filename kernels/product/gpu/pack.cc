#include "kernels/product/gpu/pack.h"

#include <array>

#include "base/numbers.h"
#include "kernels/product/arguments.h"
#include "kernels/product/gpu/repacking.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

constexpr int kPitchBytes = 128;  // A stage's lines are then whole lines of L2.

// These treat A. For B they get the transposed product. The tensor cores transpose only 16 bits.
bool StaysInColumns(const Product& product) {
  const std::optional<Lines> lines = LinesOfA(product);
  return lines && !lines->are_rows && ElementBytes(product.a.dtype) == 2;
}

bool NeedsPacking(const Product& product) {
  const std::optional<Lines> lines = LinesOfA(product);
  return !lines || lines->alignment < 16 || !(lines->are_rows || StaysInColumns(product));
}

// Points the product at the copy, and returns the kernel's argument for making it.
StatusOr<v1::Argument> PackFactor(v1::Plan& plan, Product& product) {
  Shape& s = product.shape;
  const bool in_columns = StaysInColumns(product);
  const int64_t size = ElementBytes(product.a.dtype);
  const int64_t lines = in_columns ? s.k : s.m;
  const int64_t line_bytes = (in_columns ? s.m : s.k) * size;
  const int64_t pitch = RoundUp(line_bytes, line_bytes < kPitchBytes ? 16 : kPitchBytes);
  const int64_t matrices = s.a.batch == 0 ? 1 : s.batch;
  const int64_t vectors = matrices * lines * CeilDiv(line_bytes, 16);
  if (vectors > INT32_MAX || line_bytes > INT32_MAX || vectors == 0)
    return Ineligible("packing takes factors of up to 32 GiB that are not empty");

  const int64_t offset = ReserveWorkspace(plan, matrices * lines * pitch);
  v1::Argument argument = RecordArgument(Repacking{
      .from = {nullptr, in_columns ? s.a.Transposed() : s.a},
      .to = nullptr,
      .to_pitch_bytes = pitch,
      .row_bytes = static_cast<u32>(line_bytes),
      .rows = Divisor::Of(lines),
      .row_vectors = Divisor::Of(CeilDiv(line_bytes, 16)),
      .matrix_vectors = Divisor::Of(vectors / matrices),
      .vectors = static_cast<u32>(vectors),
      .blocks = static_cast<u32>(CeilDiv(vectors, int64_t{kPackThreads} * kPackVectorsEach))});
  BindAddress(argument, offsetof(Repacking, from), product.a.slot);
  BindAddress(argument, offsetof(Repacking, to), product.workspace_slot, offset);

  const Strides packed{matrices == 1 ? 0 : lines * pitch / size, pitch / size, 1};
  s.a = in_columns ? packed.Transposed() : packed;
  product.a = {product.workspace_slot, product.a.dtype, kMaxAlignment, offset};
  return argument;
}

}  // namespace

int FactorsToPack(const Product& product) {
  return (NeedsPacking(product) ? kPackA : 0) | (NeedsPacking(Transposed(product)) ? kPackB : 0);
}

StatusOr<Product> AddPacking(v1::Plan& plan, Product product, int factors) {
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/product/gpu/pack.cu");
  kernel.set_function("hone_product_pack");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] =
      fmt::format("u{}", 8 * ElementBytes(product.a.dtype));
  kernel.mutable_block()->set_x(kPackThreads);
  for (const int factor : {kPackA, kPackB}) {
    v1::Argument& copy = *kernel.add_arguments() = RecordArgument(Repacking{});
    if ((factors & factor) != 0) {
      HONE_ASSIGN_OR_RETURN(copy, PackFactor(plan, product));
    }
    kernel.mutable_grid()->set_x(kernel.grid().x() +
                                 ValueOf<Repacking>(copy.record().bytes().data()).blocks);
    product = Transposed(std::move(product));
  }
  if (kernel.grid().x() == 0) return Ineligible("its parameter pack names no factor");
  AddKernel(plan, std::move(kernel));
  return product;
}

}  // namespace hone::kernels::product
