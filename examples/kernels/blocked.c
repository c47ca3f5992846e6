// A transpose on the CPU, in tiles that fit the cache.
void blocked(float* restrict out, const float* restrict in, long rows, long columns) {
  for (long top = 0; top < rows; top += HEIGHT) {
    for (long left = 0; left < columns; left += WIDTH) {
      for (long x = left; x < left + WIDTH && x < columns; ++x) {
        for (long y = top; y < top + HEIGHT && y < rows; ++y) out[x * rows + y] = in[y * columns + x];
      }
    }
  }
}
