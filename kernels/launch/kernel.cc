#include "kernels/launch/kernel.h"

#include <array>

namespace hone {
namespace {

constexpr int kMaxMapRank = 5;

StatusOr<CUtensorMapDataType> MapType(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case v1::DTYPE_BF16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case v1::DTYPE_F32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case v1::DTYPE_F64: return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    default: return BadInput("a tensor map has a type that this client does not know");
  }
}

CUtensorMapSwizzle MapSwizzle(int bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

Status Launch(const v1::KernelStep& step, CUfunction function, Buffers buffers, CUstream stream) {
  std::array<CUtensorMap, kMaxArguments> maps;  // NOLINT: written before it is read, and 2 KB.
  std::array<void*, kMaxArguments> values{};
  for (int i = 0; i < step.arguments_size(); ++i) {
    const v1::Argument& argument = step.arguments(i);
    const void* value = argument.scalar().data();
    if (argument.has_slot()) value = static_cast<const void*>(&buffers[argument.slot()]);
    if (argument.has_tensor_map()) {
      const v1::TensorMap& map = argument.tensor_map();
      HONE_RETURN_IF_ERROR(EncodeTensorMap(map, buffers[map.slot()], maps[i]));
      value = &maps[i];
    }
    values[i] = const_cast<void*>(value);
  }

  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {.x = step.cluster_blocks(), .y = 1, .z = 1};
  const CUlaunchConfig config{.gridDimX = step.blocks(),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = step.threads(),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = step.shared_bytes(),
                              .hStream = stream,
                              .attrs = &cluster,
                              .numAttrs = step.cluster_blocks() > 1 ? 1U : 0U};
  HONE_CUDA(cuLaunchKernelEx, &config, function, values.data(), nullptr);
  return OkStatus();
}

}  // namespace

Status EncodeTensorMap(const v1::TensorMap& map, void* address, CUtensorMap& encoded) {
  static constexpr std::array<cuuint32_t, kMaxMapRank> kEveryElement = {1, 1, 1, 1, 1};
  const int rank = map.sizes_size();
  if (rank > kMaxMapRank || map.box_size() != rank || map.strides_bytes_size() != rank - 1) {
    return BadInput("a tensor map's sizes, strides and box disagree");
  }
  HONE_ASSIGN_OR_RETURN(const CUtensorMapDataType type, MapType(map.dtype()));
  HONE_CUDA(cuTensorMapEncodeTiled, &encoded, type, rank, address, map.sizes().data(),
            map.strides_bytes().data(), map.box().data(), kEveryElement.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, MapSwizzle(map.swizzle_bytes()),
            CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return OkStatus();
}

StatusOr<LoadedStep> LoadKernel(const v1::KernelStep& step, std::shared_ptr<Module> module) {
  HONE_ASSIGN_OR_RETURN(CUfunction function, module->Function(step.function()));
  HONE_RETURN_IF_ERROR(module->AllowSharedBytes(function, static_cast<int>(step.shared_bytes())));
  const auto run = [step, function, module = std::move(module)](Buffers buffers, Stream stream) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    HONE_CUDA(cuStreamIsCapturing, static_cast<CUstream>(stream), &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) module->KeepForever();
    return Launch(step, function, buffers, static_cast<CUstream>(stream));
  };
  return LoadedStep{run};
}

}  // namespace hone
