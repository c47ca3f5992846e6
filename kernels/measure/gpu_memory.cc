#include "kernels/measure/gpu_memory.h"

#include <absl/cleanup/cleanup.h>

#include "base/numbers.h"
#include "kernels/launch/driver.h"
#include "tuning/family/plan.h"

namespace hone::kernels {
namespace {

template <typename Release>
std::shared_ptr<char> Owning(CUdeviceptr address, Release release) {
  return {std::bit_cast<char*>(address), [=](char*) { release(address); }};
}

StatusOr<std::shared_ptr<char>> AllocateCompressible(int64_t bytes) {
  CUmemAllocationProp wanted{};
  wanted.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  wanted.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  wanted.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_GENERIC;
  HONE_CUDA(context_device, &wanted.location.id);
  size_t page = 0;
  HONE_CUDA(cuMemGetAllocationGranularity, &page, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  const int64_t size = RoundUp(bytes, static_cast<int64_t>(page));

  CUmemGenericAllocationHandle pages = 0;
  HONE_CUDA(cuMemCreate, &pages, size, &wanted, 0);
  const absl::Cleanup mapping_holds_them = [&] { Cuda().cuMemRelease(pages); };
  CUdeviceptr address = 0;
  HONE_CUDA(cuMemAddressReserve, &address, size, 0, 0, 0);
  std::shared_ptr<char> memory = Owning(address, [size](CUdeviceptr mapped) {
    Cuda().cuMemUnmap(mapped, size);
    Cuda().cuMemAddressFree(mapped, size);
  });
  HONE_CUDA(cuMemMap, address, size, 0, pages, 0);
  const CUmemAccessDesc access{wanted.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  HONE_CUDA(cuMemSetAccess, address, size, &access, 1);
  return memory;
}

}  // namespace

StatusOr<std::shared_ptr<char>> AllocateOnGpu(int64_t bytes, MemoryKind kind) {
  const auto has = [](CUdevice_attribute attribute) {
    return AttributeOfGpu(attribute).value_or(0) != 0;
  };
  bytes = std::max<int64_t>(bytes, 1);
  if (kind == MemoryKind::kCompressible && has(CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED))
    return AllocateCompressible(bytes);
  CUdeviceptr address = 0;
  if (kind == MemoryKind::kUnified && has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)) {
    HONE_CUDA(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
  } else {
    HONE_CUDA(cuMemAlloc, &address, bytes);
  }
  return Owning(address, Cuda().cuMemFree);
}

MemoryKind KindOfGpuMemory(const char* memory) {
  unsigned managed = 0;
  Cuda().cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                               std::bit_cast<CUdeviceptr>(memory));
  if (managed != 0) return MemoryKind::kUnified;
  CUmemGenericAllocationHandle pages = 0;
  if (Cuda().cuMemRetainAllocationHandle(&pages, const_cast<char*>(memory)) != CUDA_SUCCESS)
    return MemoryKind::kPlain;
  CUmemAllocationProp granted{};
  Cuda().cuMemGetAllocationPropertiesFromHandle(&granted, pages);
  Cuda().cuMemRelease(pages);
  return granted.allocFlags.compressionType == CU_MEM_ALLOCATION_COMP_GENERIC
             ? MemoryKind::kCompressible
             : MemoryKind::kPlain;
}

StatusOr<std::string> LendGpuMemory(const char* memory) {
  CUipcMemHandle loan{};
  if (Cuda().cuIpcGetMemHandle(&loan, std::bit_cast<CUdeviceptr>(memory)) != CUDA_SUCCESS)
    return absl::FailedPreconditionError("this memory cannot be lent");
  return BytesOfValue(loan);
}

StatusOr<std::shared_ptr<char>> BorrowGpuMemory(const std::string& loan) {
  CUdeviceptr address = 0;
  if (loan.size() != sizeof(CUipcMemHandle) ||
      Cuda().cuIpcOpenMemHandle(&address, ValueOf<CUipcMemHandle>(loan.data()),
                                CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) != CUDA_SUCCESS)
    return absl::FailedPreconditionError("these GPUs are no peers");
  return Owning(address, Cuda().cuIpcCloseMemHandle);
}

}  // namespace hone::kernels
