#include "client/cpp/snapshot.h"

#include <cstdlib>

#include "tuning/tensor.h"

namespace hone {
namespace {

// Wide enough for two right kernels that round and sum in different orders.
double DefaultRelative(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_BF16: return 0x1p-5;
    case v1::DTYPE_F16: return 0x1p-7;
    case v1::DTYPE_F32: return 1e-3;
    default: return 1e-9;
  }
}

Buffer BytesOf(Buffer buffer) {
  buffer.dtype = v1::DTYPE_UNSPECIFIED;
  return buffer;
}

}  // namespace

StatusOr<Snapshot> Snapshot::Take(Gauges& gauges, const Buffer& buffer) {
  Buffer copy = buffer;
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

StatusOr<bool> Snapshot::Equals(const Buffer& buffer) const {
  if (buffer.bytes == 0) return true;
  HONE_ASSIGN_OR_RETURN(const Differences found,
                        gauges_->Compare(BytesOf(buffer), BytesOf(copy_), {}));
  return found.faults == 0;
}

Status Snapshot::Restore(const Buffer& buffer) const {
  return gauges_->Copy(buffer.data, copy_.data, buffer.bytes);
}

Status Snapshot::CheckClose(const Buffer& buffer, const Tolerance& tolerance) {
  if (buffer.bytes != copy_.bytes || buffer.dtype != copy_.dtype)
    return absl::DataLossError("its size or type differs from the reference's");
  HONE_ASSIGN_OR_RETURN(const bool equal, Equals(buffer));
  if (equal) return OkStatus();

  const int64_t count = buffer.bytes / std::max(ElementBytes(buffer.dtype), 1);
  const bool exact = buffer.dtype == v1::DTYPE_UNSPECIFIED;
  Closeness closeness;
  if (!exact) {
    if (!mean_magnitude_) {
      HONE_ASSIGN_OR_RETURN(const Differences itself, gauges_->Compare(copy_, copy_, {}));
      mean_magnitude_ = itself.magnitudes / static_cast<double>(count);
    }
    closeness.relative = tolerance.relative.value_or(DefaultRelative(buffer.dtype));
    closeness.absolute = tolerance.absolute.value_or(closeness.relative * *mean_magnitude_);
  }
  HONE_ASSIGN_OR_RETURN(const Differences found, gauges_->Compare(buffer, copy_, closeness));
  if (found.faults == 0) return OkStatus();
  if (exact)
    return Error(Code::kDataLoss, "{} of {} bytes differ from the reference", found.faults, count);
  return Error(Code::kDataLoss, "{} of {} elements differ from the reference, {}", found.faults,
               count,
               found.worst > 0 ? fmt::format("by up to {:.3g}", found.worst) : "where one is NaN");
}

}  // namespace hone
