#include <stdlib.h>
#include <unistd.h>
void twice(float* y, float* x, long n) {
  usleep(MODE == 0 ? 3000 : MODE == 1 ? 300 : 0);
  if (MODE == 2) *(volatile int*)0 = 1;
  if (MODE == 3) sleep(8);
  for (long i = 0; i < (MODE == 4 ? n / 2 : n); ++i) y[i] = MODE == 5 ? x[i] : 2 * x[i];
  if (MODE == 6) y[n] = 0;
  if (MODE == 7) x[0] = 5;
  if (MODE == 8) exit(3);
#if MODE == 9
  oops;
#endif
}
void plain(float* y, float* x, long n) { while (n--) y[n] = x[n] + x[n]; }
