#include "client/cpp/autotune/snapshot.h"

#include <cstdlib>

#include "kernels/launch/tolerance.h"
#include "tuning/problem/tensor.h"

namespace hone::internal {
namespace {

// Wide enough for two right kernels that round and sum in different orders.
double DefaultRelative(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F8E5M2: return 0.26;  // These two allow for the last bit.
    case v1::DTYPE_F8E4M3: return 0.13;
    case v1::DTYPE_BF16: return 0x1p-5;
    case v1::DTYPE_F16: return 0x1p-7;
    case v1::DTYPE_F32: return 1e-3;
    default: return 1e-9;
  }
}

kernels::Buffer BytesOf(kernels::Buffer buffer) {
  buffer.dtype = v1::DTYPE_UNSPECIFIED;
  return buffer;
}

}  // namespace

StatusOr<Snapshot> Snapshot::Take(kernels::Gauges& gauges, const kernels::Buffer& buffer) {
  kernels::Buffer copy = buffer;
  std::shared_ptr<char> memory = buffer.on_gpu ? gauges.AllocateOnGpu(buffer.bytes) : nullptr;
  copy.on_gpu = memory != nullptr;
  if (!memory) memory.reset(static_cast<char*>(std::malloc(buffer.bytes + 1)), std::free);
  if (!memory)
    return Error(Code::kResourceExhausted, "there is no memory for a copy of {} bytes",
                 buffer.bytes);
  copy.data = memory.get();
  if (buffer.bytes > 0) HONE_RETURN_IF_ERROR(gauges.Copy(copy.data, buffer.data, buffer.bytes));
  return Snapshot(gauges, std::move(memory), copy);
}

StatusOr<bool> Snapshot::Equals(const kernels::Buffer& buffer) const {
  if (buffer.bytes == 0 || buffer.bytes != copy_.bytes) return buffer.bytes == copy_.bytes;
  HONE_ASSIGN_OR_RETURN(const kernels::Differences found,
                        gauges_->Compare(BytesOf(buffer), BytesOf(copy_), {}));
  return found.faults == 0;
}

Status Snapshot::Restore(const kernels::Buffer& buffer) const {
  return gauges_->Copy(buffer.data, copy_.data, buffer.bytes);
}

Status Snapshot::CheckClose(const kernels::Buffer& buffer, const Tolerance& tolerance) {
  if (buffer.bytes != copy_.bytes || buffer.dtype != copy_.dtype)
    return absl::DataLossError("its size or type differs from the reference's");
  HONE_ASSIGN_OR_RETURN(const bool equal, Equals(buffer));
  if (equal) return OkStatus();

  const int64_t count = buffer.bytes / std::max(ElementBytes(buffer.dtype), 1);
  const bool exact = buffer.dtype == v1::DTYPE_UNSPECIFIED;
  kernels::Closeness closeness;
  if (!exact) {
    closeness.relative = tolerance.relative.value_or(DefaultRelative(buffer.dtype));
    HONE_ASSIGN_OR_RETURN(closeness.absolute, tolerance.absolute
                                                  ? *tolerance.absolute
                                                  : AbsoluteFor(buffer, closeness.relative));
  }
  HONE_ASSIGN_OR_RETURN(const kernels::Differences found,
                        gauges_->Compare(buffer, copy_, closeness));
  if (found.faults == 0) return OkStatus();
  if (exact)
    return Error(Code::kDataLoss, "{} of {} bytes differ from the reference", found.faults, count);
  return Error(Code::kDataLoss, "{} of {} elements differ from the reference, {}", found.faults,
               count,
               found.worst > 0 ? fmt::format("by up to {:.3g}", found.worst) : "where one is NaN");
}

StatusOr<double> Snapshot::AbsoluteFor(const kernels::Buffer& buffer, double relative) {
  const kernels::CopyToHost copy = std::bind_front(&kernels::Gauges::Copy, gauges_);
  if (sample_.empty()) {
    HONE_ASSIGN_OR_RETURN(const kernels::Differences itself, gauges_->Compare(copy_, copy_, {}));
    mean_magnitude_ =
        itself.magnitudes * ElementBytes(copy_.dtype) / static_cast<double>(copy_.bytes);
    HONE_ASSIGN_OR_RETURN(sample_, SampleOf(copy_, copy));
  }
  HONE_ASSIGN_OR_RETURN(const std::string actual, SampleOf(buffer, copy));
  return kernels::AbsoluteTolerance(actual, sample_, copy_.dtype, relative, mean_magnitude_);
}

}  // namespace hone::internal
