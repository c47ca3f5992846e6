// y = a * x + y
__global__ void saxpy(int n, float a, const float* x, float* y) {
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const int i = (blockIdx.x * ITEMS + item) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
  }
}
