// A tile goes through shared memory, so that reads and writes are both along rows. Padding keeps a
// column of the tile out of a single bank.
template <typename T, int kTile, int kPadding>
__global__ void transpose(T* out, const T* in, int rows, int columns) {
  __shared__ T tile[kTile][kTile + kPadding];
  const int left = blockIdx.x * kTile;
  const int top = blockIdx.y * kTile;
  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < kTile; y += blockDim.y) {
    if (top + y < rows && left + x < columns) tile[y][x] = in[size_t(top + y) * columns + left + x];
  }
  __syncthreads();
  for (int y = threadIdx.y; y < kTile; y += blockDim.y) {
    if (left + y < columns && top + x < rows) out[size_t(left + y) * rows + top + x] = tile[x][y];
  }
}
