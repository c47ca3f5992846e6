// The cache-blocked CPU kernel.
//
// A task owns one block of C, so threads never wait for each other. For each block of k it packs a
// block of B, which stays in L2, and then passes A by it, packing a strip of rows at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "kernels/device/destination.h"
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
  Fusion fusion;
  bool own_epilogue;  // It is for the second Multiply.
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

void Multiply(const CpuCall& call, const char* a, const char* b, const Destination& destination,
              void* workspace);

// Hands each sum to `finish`, on any thread.
using Finish = absl::FunctionRef<void(double sum, i64 batch, i64 row, i64 column)>;
void Multiply(const CpuCall& call, const char* a, const char* b, Finish finish, void* workspace);

// The host function of kCpuLoop's plans, for the type of a job's epilogue. Its arguments are A, B,
// the epilogue, the workspace and a CpuCall.
template <typename Epilogue = Destination>
void RunBlocked(std::span<void* const> arguments) {
  const auto* const a = ValueOf<const char*>(arguments[0]);
  const auto* const b = ValueOf<const char*>(arguments[1]);
  const auto epilogue = ValueOf<Epilogue>(arguments[2]);
  auto* const workspace = ValueOf<void*>(arguments[3]);
  const auto call = ValueOf<CpuCall>(arguments[4]);
  if constexpr (kSame<Epilogue, Destination>) {
    Multiply(call, a, b, epilogue, workspace);
  } else {
    WithFloat(call.c_dtype, [&]<typename Element>(Element) {
      const auto finish = [&](double sum, i64 batch, i64 row, i64 column) {
        using Value = Accumulator<Element>;
        Narrow(Value(epilogue(Value(sum), batch, row, column)),
               epilogue.output.template At<Element>(batch, row, column));
      };
      Multiply(call, a, b, finish, workspace);
    });
  }
}

}  // namespace hone::kernels::product
