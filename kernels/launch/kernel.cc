#include "kernels/launch/kernel.h"

#include <algorithm>
#include <array>

#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

constexpr int kMaxMapRank = 5;

// Only the size of an element matters to a copy that does not round.
StatusOr<CUtensorMapDataType> MapType(const v1::TensorMap& map) {
  if (map.tf32()) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  switch (ElementBytes(map.dtype())) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    case 8: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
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

Status EncodeIm2col(const v1::TensorMap& map, void* address, CUtensorMap& encoded) {
  const int rank = map.axes_size() + 2;
  if (rank > kMaxMapRank || map.sizes_size() != rank || map.strides_bytes_size() != rank - 1 ||
      map.box_size() != 2)
    return BadInput("an im2col map's sizes, strides, box and axes disagree");
  // The corners say how far a window's first tap can lie from the image's first pixel, and its
  // last.
  std::array<int, kMaxMapRank> lower{};
  std::array<int, kMaxMapRank> upper{};
  std::array<cuuint32_t, kMaxMapRank> steps = {1, 1, 1, 1, 1};
  for (int i = 0; i < map.axes_size(); ++i) {
    const v1::ConvolutionAxis& axis = map.axes(i);
    lower.at(i) = -axis.pad();
    upper.at(i) = axis.pad() - (axis.taps() - 1) * axis.dilation();
    steps.at(i + 1) = axis.stride();
  }
  HONE_ASSIGN_OR_RETURN(const CUtensorMapDataType type, MapType(map));
  HONE_CUDA(cuTensorMapEncodeIm2col, &encoded, type, rank,
            static_cast<char*>(address) + map.offset_bytes(), map.sizes().data(),
            map.strides_bytes().data(), lower.data(), upper.data(), map.box(0), map.box(1),
            steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, MapSwizzle(map.swizzle_bytes()),
            CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return OkStatus();
}

Status Launch(const v1::KernelStep& step, CUfunction function, Buffers buffers, CUstream stream) {
  std::array<MadeArgument, kMaxArguments> made;  // NOLINT: written before it is read, and 40 KB.
  std::array<void*, kMaxArguments> values;       // NOLINT: likewise.
  for (int i = 0; i < step.arguments_size(); ++i) {
    const v1::Argument& argument = step.arguments(i);
    values[i] = argument.has_tensor_map() ? &made[i] : AddressOfValue(argument, buffers, made[i]);
    if (!argument.has_tensor_map()) continue;
    const v1::TensorMap& map = argument.tensor_map();
    HONE_RETURN_IF_ERROR(
        EncodeTensorMap(map, buffers[map.slot()], *static_cast<CUtensorMap*>(values[i])));
  }
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (step.cluster_blocks() > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {.x = step.cluster_blocks(), .y = 1, .z = 1};
  }
  if (step.overlaps()) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{.gridDimX = step.grid().x(),
                              .gridDimY = std::max(step.grid().y(), 1U),
                              .gridDimZ = std::max(step.grid().z(), 1U),
                              .blockDimX = step.block().x(),
                              .blockDimY = std::max(step.block().y(), 1U),
                              .blockDimZ = std::max(step.block().z(), 1U),
                              .sharedMemBytes = step.shared_bytes(),
                              .hStream = stream,
                              .attrs = attributes.data(),
                              .numAttrs = count};
  HONE_CUDA(cuLaunchKernelEx, &config, function, values.data(), nullptr);
  return OkStatus();
}

// A scalar is set and not copied, so that a captured graph keeps no address of the caller's.
Status Fill(CUdeviceptr variable, const v1::Symbol& symbol, Buffers buffers, CUstream stream) {
  const auto* const value =
      static_cast<const unsigned char*>(AddressOfValue(symbol.content(), buffers));
  if (symbol.content().has_slot()) {
    HONE_CUDA(cuMemcpyAsync, variable, ValueOf<CUdeviceptr>(value), symbol.bytes(), stream);
  } else if (symbol.bytes() % 4 == 0) {
    for (int64_t i = 0; i < symbol.bytes(); i += 4)
      HONE_CUDA(cuMemsetD32Async, variable + i, ValueOf<unsigned>(value + i), 1, stream);
  } else {
    for (int64_t i = 0; i < symbol.bytes(); ++i)
      HONE_CUDA(cuMemsetD8Async, variable + i, value[i], 1, stream);
  }
  return OkStatus();
}

// The driver reads as many arguments as the kernel has, of the sizes that it has. More do no harm.
Status CheckSignature(const v1::Plan& plan, const v1::KernelStep& step, CUfunction function) {
  size_t offset = 0;
  size_t wanted = 0;
  for (int i = 0; Cuda().cuFuncGetParamInfo(function, i, &offset, &wanted) == CUDA_SUCCESS; ++i) {
    if (i == step.arguments_size())
      return Raised(
          fmt::format("{} takes more than the {} arguments that are listed", step.function(), i));
    const v1::Argument& argument = step.arguments(i);
    size_t given = argument.has_slot() ? sizeof(void*) : argument.scalar().size();
    if (argument.has_scalar_slot())
      given = plan.scalars(argument.scalar_slot() - plan.alignments_size() - 1).value().size();
    if (given != wanted && !argument.has_tensor_map())
      return Raised(fmt::format("argument {} of {} has {} bytes, and is listed with {}", i + 1,
                                step.function(), wanted, given));
  }
  return OkStatus();
}

Status CheckResources(const v1::KernelStep& step, CUfunction function) {
  int threads = 0;
  int static_bytes = 0;
  HONE_CUDA(cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
  HONE_CUDA(cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  HONE_ASSIGN_OR_RETURN(const int bytes,
                        AttributeOfGpu(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  const v1::Extent& block = step.block();
  if (std::cmp_greater(block.x() * std::max(block.y(), 1U) * std::max(block.z(), 1U), threads))
    return Ineligible("its registers or launch bounds allow only {} threads in a block", threads);
  if (std::cmp_greater(step.shared_bytes(), bytes - static_bytes))
    return Ineligible("it needs {} bytes of shared memory, and a block can have {}",
                      step.shared_bytes() + static_bytes, bytes);
  return OkStatus();
}

}  // namespace

Status EncodeTensorMap(const v1::TensorMap& map, void* address, CUtensorMap& encoded) {
  static constexpr std::array<cuuint32_t, kMaxMapRank> kEveryElement = {1, 1, 1, 1, 1};
  const int rank = map.sizes_size();
  if (!map.axes().empty()) return EncodeIm2col(map, address, encoded);
  if (rank > kMaxMapRank || map.box_size() != rank || map.strides_bytes_size() != rank - 1) {
    return BadInput("a tensor map's sizes, strides and box disagree");
  }
  HONE_ASSIGN_OR_RETURN(const CUtensorMapDataType type, MapType(map));
  HONE_CUDA(cuTensorMapEncodeTiled, &encoded, type, rank,
            static_cast<char*>(address) + map.offset_bytes(), map.sizes().data(),
            map.strides_bytes().data(), map.box().data(), kEveryElement.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, MapSwizzle(map.swizzle_bytes()),
            CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return OkStatus();
}

StatusOr<LoadedStep> LoadKernel(const v1::Plan& plan, const v1::KernelStep& step,
                                std::shared_ptr<Module> module) {
  HONE_ASSIGN_OR_RETURN(CUfunction function, module->Function(step.function()));
  if (step.module().compiler() != v1::COMPILER_UNSPECIFIED)
    HONE_RETURN_IF_ERROR(CheckSignature(plan, step, function));
  HONE_RETURN_IF_ERROR(CheckResources(step, function));
  HONE_RETURN_IF_ERROR(module->AllowSharedBytes(function, static_cast<int>(step.shared_bytes())));
  std::vector<CUdeviceptr> variables;
  for (const v1::Symbol& symbol : step.symbols()) {
    HONE_ASSIGN_OR_RETURN(variables.emplace_back(),
                          module->Variable(symbol.name(), symbol.bytes()));
  }
  const auto run = [step, function, variables, module = std::move(module)](Buffers buffers,
                                                                           Stream stream) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    HONE_CUDA(cuStreamIsCapturing, static_cast<CUstream>(stream), &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) module->KeepForever();
    for (int i = 0; i < step.symbols_size(); ++i)
      HONE_RETURN_IF_ERROR(
          Fill(variables[i], step.symbols(i), buffers, static_cast<CUstream>(stream)));
    return Launch(step, function, buffers, static_cast<CUstream>(stream));
  };
  return LoadedStep{run};
}

LoadedStep LoadGpuCopy(const v1::CopyStep& step) {
  return {[step](Buffers buffers, Stream stream) {
    const auto to = reinterpret_cast<CUdeviceptr>(buffers[step.to()]);
    const auto from = reinterpret_cast<CUdeviceptr>(buffers[step.from()]);
    if (step.bytes() == 0) return OkStatus();
    if (!step.has_from()) {
      HONE_CUDA(cuMemsetD8Async, to, 0, step.bytes(), static_cast<CUstream>(stream));
    } else if (from != to) {
      HONE_CUDA(cuMemcpyAsync, to, from, step.bytes(), static_cast<CUstream>(stream));
    }
    return OkStatus();
  }};
}

}  // namespace hone::kernels
