// One way to run a product on the Hopper main loop.
#pragma once

#include "base/status.h"
#include "hone/v1/verdict.pb.h"
#include "kernels/device/hopper/geometry.h"
#include "kernels/product/main_loops.h"

namespace hone::kernels::product {

// A product that the kernel can take.
struct HopperOperands {
  Product product;
  Lines a, b;
  std::optional<Lines> c;  // See RowsToStore.

  bool a_along_k() const { return a.are_rows; }
  bool b_along_k() const { return !b.are_rows; }
};

// With `swap`, the kernel computes the transpose. A few rows then take wgmma's narrow side.
StatusOr<HopperOperands> HopperOperandsOf(const Job& job, const v1::Environment& gpu, bool swap);

// A strategy's parameters, as docs/matmul.md describes them.
struct HopperChoice {
  int swap = 0;
  int tile_m = 0;
  int tile_n = 0;
  int consumers = 0;
  int ping_pong = 0;
  int cluster_m = 1;
  int cluster_n = 1;
  int cluster_k = 1;
  int stream_k = 0;
  int stages = 0;
  int group = 8;

  static HopperChoice Of(const v1::Strategy& strategy);
  v1::Strategy ToStrategy() const;
};

// All that follows from a choice.
struct HopperLaunch {
  hopper::Geometry shape;
  hopper::Schedule work;
  int64_t at_once;  // How many of its clusters the GPU holds.
};

inline constexpr int kHopperSharedBytes = 227 * 1024;  // The most that a block can have.
inline constexpr int kHopperStages = 24;  // More in flight than hides the memory's latency.

// Why the choice cannot serve the operands, or null. This leaves out whether its stages fit.
const char* HopperRefusal(const HopperChoice& choice, const HopperOperands& operands);

HopperLaunch HopperLaunchOf(const HopperChoice& choice, const HopperOperands& operands,
                            const v1::Environment& gpu);

// For a family whose own kernel runs the loop. That has its constants and its first two arguments,
// which are the Schedule and the mailboxes.
struct HopperKernel {
  v1::KernelStep step;
  hopper::Geometry shape;
};
StatusOr<HopperKernel> StartHopperKernel(v1::Plan& plan, const Job& job, const HopperChoice& choice,
                                         const HopperOperands& operands,
                                         const v1::Environment& gpu);

// What such a kernel needs of one product.
struct HopperParts {
  Operand a, b;
  v1::Argument output_map;
  Part epilogue;
};
HopperParts HopperPartsOf(const Job& job, const HopperChoice& choice,
                          const HopperOperands& operands, const hopper::Geometry& shape);

double EstimateUs(const HopperLaunch& launch, const HopperOperands& operands, const Hardware& gpu);

Guesses HopperGuesses(const Job& job, const Hardware& gpu, size_t count);

}  // namespace hone::kernels::product
