// Cutting a problem along the first dimension of its first input and its outputs.
#pragma once

#include <optional>

#include "hone/v1/problem.pb.h"

namespace hone {

inline bool IsCut(const v1::Problem& problem, int slot) {
  return slot == 0 || slot >= problem.inputs_size();
}

// Whether each of those tensors is its rows one after another, with no gaps.
bool LiesInRows(const v1::Problem& problem);

// These take such a problem.
v1::Problem WithRows(v1::Problem problem, int64_t rows);
int64_t BytesOfRow(const v1::Problem& problem);  // In all the tensors that are cut.

// Equal slabs of rows, as few as keep each one's outputs within `bytes` in f64, though a slab has
// at least a row. The first input and the first `cut_outputs` outputs are cut, whatever their
// strides, and the slab's alignment suits any first row. None if one slab would hold all.
std::optional<v1::Problem> SlabOf(v1::Problem problem, int cut_outputs, int64_t bytes);

// The most rows in one launch on a GPU. A dynamic batch takes a quarter of the free memory, within
// a quarter of `batch_size` and four times it. None has more than fit, or fewer than one.
int64_t BatchRows(int64_t batch_size, bool dynamic, int64_t free_bytes, int64_t row_bytes);

}  // namespace hone
