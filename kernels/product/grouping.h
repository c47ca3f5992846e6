// Planning for a product whose groups only the device knows. Most of this takes any product.
#pragma once

#include <vector>

#include "kernels/device/tile_order.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// How many of B's matrices are likely to be read.
double MatricesRead(const Product& product);

// The rows that meet one of B's matrices, or that do in a fairly large group.
int64_t RowsAtATime(const Product& product);

// The tiles that cover the output. For groups their number is a guess, and they count down the
// groups even if the product is transposed.
TileOrder PlannedTiles(const Product& product, int64_t height, int64_t width, int band);

// However the groups fall.
int64_t MostTiles(const Product& product, int64_t height, int64_t width);

// For each token in turn, `top` experts, which differ if there are enough. As in trained models,
// the busiest expert gets some four times its share.
std::vector<int> UnevenRouting(int64_t tokens, int64_t top, int64_t experts);

}  // namespace hone::kernels::product
