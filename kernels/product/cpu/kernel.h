// The cache-blocked CPU kernel.
//
// A task owns one block of C, so threads never wait for each other. For each block of k it packs a
// block of B, which stays in L2, and then passes A by it, packing a strip of rows at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "kernels/product/cpu/finish.h"
#include "kernels/product/shape.h"
#include "tuning/family/plan.h"

namespace hone::kernels::product {

// A multiple of every tile's rows, and whole cache lines of a transposed A.
inline constexpr i64 kStripRows = 48;

struct CpuCall {
  Shape shape;
  int dtype;  // Of A.
  int b_dtype;
  int c_dtype;
  bool sums_in_c;  // They are the result, and C has their type and contiguous rows.
  i64 threads;
  i64 instruction_set;  // An index of kInstructionSets, or kPortable.
  i64 tile_m;           // What the micro-kernel holds in registers.
  i64 tile_n;
  i64 block_m;
  i64 block_n;  // A multiple of tile_n.
  i64 block_k;  // Up to kMaxDepth.
  i64 pack_b;   // If zero, B is read where it lies: f32 or f64, with contiguous rows.

  i64 tasks() const;
  i64 workspace_bytes() const;
};

// Hands each block to `finish`, on any thread. `c` is used only if the sums are there.
using Finish = absl::FunctionRef<void(const SumBlock& block)>;
void Multiply(const CpuCall& call, const char* a, const char* b, void* c, Finish finish,
              void* workspace);

// The host function of kCpuLoop's plans, for the type of a job's epilogue. Its arguments are A, B,
// the epilogue, the workspace, a CpuCall and the product's Formula.
template <typename Epilogue = Destination>
void RunBlocked(std::span<void* const> arguments) {
  const auto epilogue = ValueOf<Epilogue>(arguments[2]);
  const auto call = ValueOf<CpuCall>(arguments[4]);
  const auto formula = ValueOf<Formula>(arguments[5]);
  const auto finish = [&](const SumBlock& block) {
    if constexpr (kSame<Epilogue, Destination>) {
      if (!call.sums_in_c) WriteBlock(formula, epilogue, block);
    } else {
      WithFloat(call.c_dtype, [&]<typename Element>(Element) {
        const auto write = [&](auto sums) {
          using Value = Accumulator<Element>;
          for (i64 i = block.top; i < block.top + sums.rows; ++i) {
            for (i64 j = block.left; j < block.left + sums.columns; ++j) {
              Narrow(Value(epilogue(Value(sums(i - block.top, j - block.left)), block.batch, i, j)),
                     epilogue.output.template At<Element>(block.batch, i, j));
            }
          }
        };
        std::visit(write, block.sums);
      });
    }
  };
  Multiply(call, ValueOf<const char*>(arguments[0]), ValueOf<const char*>(arguments[1]),
           epilogue.output.data, finish, ValueOf<void*>(arguments[3]));
}

}  // namespace hone::kernels::product
