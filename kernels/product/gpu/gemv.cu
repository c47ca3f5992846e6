// A product of a few rows with a large B, both contiguous along k. It is as fast as B can be read,
// so B goes straight from memory to the tensor cores, with nothing to set up first.
//
// The order of a sum's terms is free. So a lane loads 16 bytes of a line at once, and they stand
// for whichever values of k two instructions expect of that lane, in A and B alike.
//
// Constants: those that job.h lists for the epilogue; GRAIN_A and GRAIN_B, as for Fetch; TILE_M and
// TILE_N; MOST_WARPS in a block, which share k; and DEPTH, a warp's loads of each line that are
// under way at once.
#include "kernels/device/mma.cuh"
#include "kernels/device/stores.cuh"
#include "kernels/device/vector.cuh"
#include EPILOGUE_FILE

namespace hone::kernels::product {

using Sum = Accumulator<ELEMENT_A>;
constexpr int kRunBytes = 64;  // Of each of eight lines, in one load.
static_assert(TILE_M == 8 || TILE_M == 16, "one mma.sync has 16 rows, of which half may be zeros");
static_assert(TILE_N % 8 == 0, "one mma.sync has 8 columns");

// A lane's share of kLines lines of a matrix that has `extent`.
template <typename Element, int kLines, int kGrain, bool kOnce>
class Lines {
 public:
  Lines(const Matrix& matrix, int first, int extent, int depth) {
#pragma unroll
    for (int i = 0; i < kLines / 8; ++i) {
      const int line = first + 8 * i + Lane() / 4;
      starts_[i] = reinterpret_cast<const char*>(&matrix.At<Element>(blockIdx.z, line, 0));
      bytes_[i] = line < extent ? depth * sizeof(Element) : 0;
    }
  }

  __forceinline__ void Start(int offset) {
#pragma unroll
    for (int i = 0; i < kLines / 8; ++i) {
#pragma unroll
      for (int run = 0; run < DEPTH; ++run) {
        const int at = offset + Lane() % 4 * 16;
        fetches_[i][run] = {starts_[i] + at + run * kRunBytes, bytes_[i] - at - run * kRunBytes};
      }
    }
  }

  // Of the i-th eight lines, or zeros beyond them.
  __forceinline__ Vector<16> Take(int i, int run) const {
    Vector<16> vector = i < kLines / 8 ? fetches_[i % (kLines / 8)][run].Take() : Vector<16>{};
#pragma unroll
    for (u32& word : vector.words) word = Rounded<Element>(word);
    return vector;
  }

 private:
  const char* starts_[kLines / 8];
  int bytes_[kLines / 8];
  Fetch<16, kGrain, kOnce> fetches_[kLines / 8][DEPTH];
};

// `b` is the transpose, so that k runs along the rows of both.
extern "C" __global__ void __launch_bounds__(32 * MOST_WARPS, 1)
    KERNEL(int depth, const Matrix a, const Matrix b,
           const __grid_constant__ EPILOGUE_PART epilogue) {
  const int warps = blockDim.x / 32;
  const int top = blockIdx.y * TILE_M;
  const int left = blockIdx.x * TILE_N;
  Lines<ELEMENT_A, TILE_M, GRAIN_A, false> rows(a, top, epilogue.rows, depth);
  Lines<ELEMENT_B, TILE_N, GRAIN_B, true> columns(b, left, epilogue.columns, depth);
  AwaitPreviousKernel();

  Sum sums[TILE_N / 2] = {};
#pragma unroll 1
  for (int offset = Warp() * DEPTH * kRunBytes; offset < depth * int{sizeof(ELEMENT_A)};
       offset += warps * DEPTH * kRunBytes) {
    columns.Start(offset);
    rows.Start(offset);
#pragma unroll
    for (int run = 0; run < DEPTH; ++run) {
      const Vector<16> upper = rows.Take(0, run);
      const Vector<16> lower = rows.Take(1, run);
#pragma unroll
      for (int j = 0; j < TILE_N / 8; ++j) {
        const Vector<16> column = columns.Take(j, run);
#pragma unroll
        for (int w = 0; w < 4; w += 2) {
          Mma<ELEMENT_A, ELEMENT_B>(
              sums + 4 * j,
              {upper.words[w], lower.words[w], upper.words[w + 1], lower.words[w + 1]},
              {column.words[w], column.words[w + 1]});
        }
      }
    }
  }

  auto* const shares = &Shared<Sum[TILE_M * TILE_N]>(SharedMemory());
#pragma unroll
  for (int i = 0; i < TILE_N / 2; ++i) {
    if (i / 2 % 2 * 8 < TILE_M) shares[Warp()][RowOfSum(i) * TILE_N + ColumnOfSum(i)] = sums[i];
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < TILE_M * TILE_N; i += blockDim.x) {
    const int row = top + i / TILE_N;
    const int column = left + i % TILE_N;
    if (row >= epilogue.rows || column >= epilogue.columns) continue;
    Sum sum = 0;
#pragma unroll 8
    for (int warp = 0; warp < warps; ++warp) sum += shares[warp][i];
    FinishElement<OUTPUT>(epilogue, sum, blockIdx.z, row, column);
  }
}

}  // namespace hone::kernels::product
