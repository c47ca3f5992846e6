// One way to run a product on the portable main loop.
#pragma once

#include "base/status.h"
#include "hone/v1/verdict.pb.h"
#include "kernels/device/portable/geometry.h"
#include "kernels/product/main_loops.h"

namespace hone::kernels::product {

// A product that the kernel can take.
struct PortableOperands {
  Product product;
  Lines a, b;
  std::optional<Lines> c;  // See RowsToStore.
  bool own_a, own_b;       // The family supplies the operand, which threads then fetch.
  int compute_capability;
  bool has_tma;  // An older card's PTX may become a call into the driver, as tma.cuh says.

  // Few GPUs multiply fp8 by mma.sync, so the readers turn it into f16.
  bool converts() const;
  int staged_bytes() const;  // Of an element.
};

StatusOr<PortableOperands> PortableOperandsOf(const Job& job, const v1::Environment& gpu);

// A strategy's parameters, as docs/matmul.md describes them.
struct PortableChoice {
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int warps_m = 0;
  int warps_n = 0;
  int stages = 0;
  int loading = 0;     // A portable::Loading.
  int transfer_a = 0;  // A portable::Transfer.
  int transfer_b = 0;
  int vector = 16;
  int swizzled = 1;
  int precomputed = 1;
  int interleaved = 1;

  static PortableChoice Of(const v1::Strategy& strategy);
  v1::Strategy ToStrategy() const;
};

// All that follows from a choice whose parameters are in range.
struct PortableLaunch {
  portable::Geometry shape;
  portable::Reading a, b;
  StoreKind store;
  int shared_bytes;
  int registers;  // About.
  int resident;   // Blocks that an SM can hold.
};

PortableLaunch PortableLaunchOf(const PortableChoice& choice, const PortableOperands& operands);

// Why the choice cannot serve the operands, or null.
const char* PortableRefusal(const PortableChoice& choice, const PortableOperands& operands);

// The most that a block can have.
int SharedBytesOf(int compute_capability);

double EstimateUs(const PortableChoice& c, const PortableOperands& operands, const Hardware& gpu);

Guesses PortableGuesses(const Job& job, const Hardware& gpu, size_t count);

}  // namespace hone::kernels::product
