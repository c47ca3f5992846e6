// Each driver function that Hone binds and driver.cc leaves out does nothing, and succeeds.
#include "kernels/launch/driver.h"

#define HONE_STUB(name)                                 \
  [[gnu::weak]] int name##Stub() asm(HONE_QUOTE(name)); \
  int name##Stub() { return CUDA_SUCCESS; }

HONE_DRIVER_FUNCTIONS(HONE_STUB)
