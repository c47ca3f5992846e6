// NVML for the mock driver's machine. It lists the GPUs, and can read nothing of their state.
#include <cstdio>

#include "tests/mock/machine.h"

namespace {

using hone::mock::Gpu;

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

int HandleOf(const std::vector<Gpu>& gpus, unsigned index, const Gpu** handle) {
  if (index >= gpus.size()) return kNotFound;
  *handle = &gpus[index];
  return 0;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = hone::mock::TheMachine().cards.size();
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Gpu** card) {
  return HandleOf(hone::mock::TheMachine().cards, index, card);
}

int nvmlDeviceGetMaxMigDeviceCount(const Gpu*, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const Gpu* card, unsigned index, const Gpu** instance) {
  return HandleOf(card->instances, index, instance);
}

int nvmlDeviceGetUUID(const Gpu* gpu, char* id, unsigned room) {
  std::snprintf(id, room, "%s", gpu->Id().c_str());
  return 0;
}

int nvmlDeviceGetHandleByUUID() { return kNotSupported; }
int nvmlDeviceGetUtilizationRates() { return kNotSupported; }
int nvmlDeviceGetMemoryInfo() { return kNotSupported; }
int nvmlDeviceGetCurrentClocksThrottleReasons() { return kNotSupported; }
int nvmlDeviceGetComputeMode() { return kNotSupported; }
int nvmlDeviceGetTotalEnergyConsumption() { return kNotSupported; }

}  // extern "C"
