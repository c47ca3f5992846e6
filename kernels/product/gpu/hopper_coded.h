// How quantised factors lie in the Hopper main loop's stages, as coded_loaders.cuh has them.
#pragma once

#include "kernels/product/gpu/hopper.h"

namespace hone::kernels::product {

// Why the loop cannot read the factors' codings, or null.
const char* CodingRefusal(const HopperOperands& operands);

// How many boxes of B a stage holds along k.
int BoxesOf(const Product& product, int tile_n);

hopper::StageLayout StageOf(const Product& product, int tile_m, int tile_n);

// For the product's A, which is quantised.
Operand CodedOperandOf(const char* element, const Product& product, const Lines& lines,
                       int box_lines, int boxes);

}  // namespace hone::kernels::product
