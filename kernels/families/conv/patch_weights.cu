// Lays the filters out as the fragments that patch.cu's lanes want: by tile of channels, round,
// eight columns, step, row of the filter, and lane.
#include "kernels/device/prelude.cuh"
#include "kernels/families/conv/patch_shape.h"

namespace hone::kernels::conv {

extern "C" __global__ void __launch_bounds__(128)
    hone_conv_patch_weights(const u16* w, u16* fragments, const __grid_constant__ Window v,
                            const __grid_constant__ PatchWork work,
                            const __grid_constant__ PatchShape shape) {
  const u32 lane = threadIdx.x / 4;
  const u32 fragment = blockIdx.x % shape.fragments();
  const u32 round = blockIdx.x / shape.fragments() % work.rounds;
  const u32 tile = blockIdx.x / shape.fragments() / work.rounds;
  const int section = tile / work.section_tiles;

  const int column = fragment / shape.down.taps / shape.steps() * 8 + lane / 4;
  const int chunk = fragment / shape.down.taps % shape.steps() * 2 + threadIdx.x / 2 % 2;
  const int element = chunk * 8 + lane % 4 * 2 + threadIdx.x % 2;
  const int output = tile % work.section_tiles * shape.columns() + column;
  const int input = (round % work.slabs + column / shape.out_channels) * shape.in_channels +
                    element % shape.in_channels;
  const Point tap{
      section * work.section_outputs + output,
      {int(round / work.slabs), int(fragment % shape.down.taps), element / shape.in_channels}};
  const int channel =
      section * work.section_inputs + input - tap.outer / v.out_channels * v.in_channels;
  const bool exists = output < work.section_outputs && tap.outer < v.groups * v.out_channels &&
                      tap.at[2] < shape.across.taps && channel >= 0 && channel < v.in_channels;
  AwaitPreviousKernel();
  fragments[u64{blockIdx.x} * 128 + threadIdx.x] = exists ? w[v.w.At(tap, channel)] : 0;
}

}  // namespace hone::kernels::conv
