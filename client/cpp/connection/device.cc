#include "client/cpp/connection/device.h"

#include <absl/strings/match.h>

#include <cstdlib>

#include "base/unix_socket.h"
#include "kernels/launch/gpus.h"
#include "tuning/problem/names.h"
#include "tuning/verdict/select.h"

namespace hone::internal {
namespace {

StatusOr<v1::DeviceSelector> ParseDevice(const std::string& text) {
  v1::DeviceSelector selector;
  if (text.empty()) return selector;
  const StatusOr<v1::DeviceKind> kind = ParseName<v1::DeviceKind>(text);
  selector.set_kind(kind.value_or(v1::DEVICE_KIND_GPU));
  if (kind.ok()) return selector;
  if (GpuIdIn(text) == text) {
    selector.set_uuid(text);
    return selector;
  }
  const int64_t index =
      absl::StartsWithIgnoreCase(text, "gpu:") ? ParseCount(text.substr(4)).value_or(-1) : -1;
  if (index < 0 || index > INT32_MAX)
    return BadInput("the device '{}' is not cpu, gpu, gpu:N or machine", text);
  selector.set_index(static_cast<int32_t>(index));
  return selector;
}

// The daemon shares neither this process's view of the GPUs, nor its order.
bool NumbersDiffer(const v1::DeviceSelector& selector) {
  return std::getenv("CUDA_VISIBLE_DEVICES") != nullptr ||
         (selector.has_index() && std::getenv("CUDA_DEVICE_ORDER") != nullptr);
}

Status NameVisibleGpu(v1::DeviceSelector& selector) {
  static const std::vector<v1::Device> kVisible =
      kernels::ListGpus().value_or(std::vector<v1::Device>());
  if (selector.index() < std::ssize(kVisible)) {
    selector.set_uuid(kVisible[selector.index()].id());
  } else if (selector.kind() != v1::DEVICE_KIND_GPU) {
    selector.set_kind(v1::DEVICE_KIND_CPU);
  } else {
    return BadInput("there is no gpu:{}: under CUDA_VISIBLE_DEVICES this process sees {}",
                    selector.index(), kVisible.size());
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::DeviceSelector> DeviceNamed(const std::string& text, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(v1::DeviceSelector selector, ParseDevice(text));
  if (selector.kind() != v1::DEVICE_KIND_CPU && selector.uuid().empty() &&
      NumbersDiffer(selector) && UnixSocketPath(daemon.address()))
    HONE_RETURN_IF_ERROR(NameVisibleGpu(selector));
  return selector;
}

}  // namespace hone::internal
