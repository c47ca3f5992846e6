// A 5 x 5 stencil. The input has a border of two, so it is 4 wider and higher than the output.
constexpr int kTaps = 5;
constexpr int kBorders = kTaps - 1;
constexpr int kTileWidth = block_size_x * columns;
constexpr int kTileHeight = block_size_y * rows;

__constant__ float weights[kTaps * kTaps];

// A thread's rows are neighbours, so each value that it reads serves up to five of them.
extern "C" __global__ void stencil(float* __restrict__ output, const float* __restrict__ input,
                                   int width, int height) {
  const int left = blockIdx.x * kTileWidth;
  const int top = blockIdx.y * kTileHeight;
  const auto from_input = [&](int y, int x) {
    return input[min(top + y, height + kBorders - 1) * (width + kBorders) +
                 min(left + x, width + kBorders - 1)];
  };
#if staged
  __shared__ float tile[kTileHeight + kBorders][kTileWidth + kBorders];
  for (int y = threadIdx.y; y < kTileHeight + kBorders; y += block_size_y) {
    for (int x = threadIdx.x; x < kTileWidth + kBorders; x += block_size_x)
      tile[y][x] = from_input(y, x);
  }
  __syncthreads();
  const auto read = [&](int y, int x) { return tile[y][x]; };
#else
  const auto read = from_input;
#endif

  const int y = threadIdx.y * rows;
  for (int x = threadIdx.x; x < kTileWidth && left + x < width; x += block_size_x) {
    float sums[rows] = {};
#pragma unroll
    for (int line = 0; line < rows + kBorders; ++line) {
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const float value = read(y + line, x + tap);
#pragma unroll
        for (int row = 0; row < rows; ++row) {
          if (line >= row && line < row + kTaps)
            sums[row] += weights[(line - row) * kTaps + tap] * value;
        }
      }
    }
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (top + y + row < height) output[(top + y + row) * width + left + x] = sums[row];
    }
  }
}
