#include "kernels/product/gpu/hopper_coded.h"

#include <array>

#include "base/numbers.h"
#include "kernels/device/coding.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

constexpr int kNibbleBoxBytes = 2 * kPieceBytes;  // As much of k as a box of 16-bit elements.

bool LiesInVectors(const Term& term) {
  const auto& [batch, line, group] = term.strides;
  return line == 1 && AlignmentOf(term.buffer.alignment |
                                  (batch | group) * ElementBytes(term.buffer.dtype)) >= 16;
}

}  // namespace

const char* CodingRefusal(const HopperOperands& operands) {
  const Product& product = operands.product;
  if (!product.is_coded()) return nullptr;
  if (product.b.has_nibbles()) return "wgmma takes only A from registers, so 4 bits need swap";
  if (!operands.a_along_k() || !operands.b_along_k()) return "quantised factors must run along k";
  if (!operands.unpacks() || !product.a_coding) return nullptr;
  const Coding& coding = *product.a_coding;
  if (LiesInVectors(coding.scales) && (!coding.zeros || LiesInVectors(*coding.zeros)))
    return nullptr;
  return "a group's scales and zeros must be contiguous, and aligned to 16 bytes";
}

// With few columns, a stage of 4-bit weights would be gone sooner than its barriers let it come.
int BoxesOf(const Product& product, int tile_n) {
  if (!product.a.has_nibbles() || tile_n > 96) return 1;
  return tile_n > 32 ? 2 : 4;
}

hopper::StageLayout StageOf(const Product& product, int tile_m, int tile_n) {
  const int boxes = BoxesOf(product, tile_n);
  const auto scale_bytes = [&](const std::optional<Coding>& coding, int extent) -> int64_t {
    if (!coding) return 0;
    if (product.a.has_nibbles())
      return CeilDiv(int64_t{boxes} * 2 * kPieceValues, coding->depth) * extent * 3;
    return coding->lines == 1 ? 4 * extent : 64;
  };
  return {.a_bytes =
              tile_m * (product.a.has_nibbles() ? boxes * kNibbleBoxBytes : hopper::kSwizzleBytes),
          .b_bytes = tile_n * boxes * hopper::kSwizzleBytes,
          .scale_bytes = static_cast<int>(
              RoundUp(scale_bytes(product.a_coding, tile_m) + scale_bytes(product.b_coding, tile_n),
                      hopper::kSwizzlePeriod))};
}

Operand CodedOperandOf(const char* element, const Product& product, const Lines& lines,
                       int box_lines, int boxes) {
  const Coding coding = product.a_coding.value_or(Coding());
  const bool has_nibbles = product.a.has_nibbles();
  const std::array sizes = {static_cast<int>(product.shape.m), static_cast<int>(product.shape.k)};
  return {{"kernels/device/hopper/coded_loaders.cuh",
           has_nibbles ? fmt::format("NibbleOperand<{},{},{},{}>", element, coding.depth,
                                     coding.zeros.has_value(), boxes)
                       : fmt::format("ScaledOperand<{},{}>", element, coding.lines),
           FactorArgument(product, BytesOfValue(sizes))},
          MapArgument(lines, product.shape.batch,
                      has_nibbles ? boxes * kNibbleBoxBytes : hopper::kSwizzleBytes, box_lines)};
}

}  // namespace hone::kernels::product
