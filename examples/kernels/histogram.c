#include <stdint.h>

void count(uint32_t* bins, const uint8_t* data, int64_t n) {
  for (int64_t i = 0; i < n; ++i) ++bins[data[i]];
}
