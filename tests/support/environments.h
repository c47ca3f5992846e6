// Devices that families can plan for, on any machine.
#pragma once

#include "hone/v1/verdict.pb.h"

namespace hone::test {

inline v1::Environment Gpu(int compute_capability = 90) {
  v1::Environment gpu;
  gpu.set_kind(v1::DEVICE_KIND_GPU);
  gpu.set_processors(132);
  gpu.set_compute_capability(compute_capability);
  (*gpu.mutable_versions())["cublaslt"] = "13.0.0";
  (*gpu.mutable_versions())["cudnn"] = "9.19.0";
  return gpu;
}

inline v1::Environment Cpu() {
  v1::Environment cpu;
  cpu.set_kind(v1::DEVICE_KIND_CPU);
  cpu.set_processors(8);
  cpu.add_instruction_sets("avx2");
  cpu.set_core_cache_bytes(1 << 20);
  return cpu;
}

}  // namespace hone::test
