#include "tuning/verdict/select.h"

#include <algorithm>

namespace hone {

std::string GpuIdIn(const std::string& text) {
  const size_t start = std::min(text.find("GPU-"), text.find("MIG-"));
  return start == std::string::npos ? "" : text.substr(start, text.find(' ', start) - start);
}

StatusOr<const v1::Device*> SelectDevice(const v1::ListDevicesResponse& all,
                                         const v1::DeviceSelector& selector) {
  const int gpus = all.devices_size() - 1;
  if (!v1::DeviceKind_IsValid(selector.kind())) return BadInput("the kind of device is unknown");
  const bool any = selector.kind() != v1::DEVICE_KIND_GPU && !NamesCard(selector);
  if (selector.kind() == v1::DEVICE_KIND_CPU || (any && gpus == 0)) return &all.devices(gpus);
  if (gpus == 0) {
    return Error(Code::kFailedPrecondition, "the daemon has no GPU ({})", all.no_gpu_reason());
  }
  const std::string& uuid =
      NamesCard(selector) || all.preferred().empty() ? selector.uuid() : all.preferred(0);
  if (uuid.empty()) {
    if (selector.index() >= 0 && selector.index() < gpus) return &all.devices(selector.index());
    return BadInput("there is no gpu:{}; the daemon has {}, which `hone devices` lists",
                    selector.index(), gpus);
  }
  // A caller who has only an instance's 16 bytes cannot tell it from a card.
  const std::string as_instance = uuid.starts_with("GPU-") ? "MIG" + uuid.substr(3) : uuid;
  for (const v1::Device& device : all.devices()) {
    if (device.id() == uuid || device.id() == as_instance) return &device;
  }
  if (all.unusable().contains(uuid))
    return Error(Code::kFailedPrecondition, "the daemon cannot use {}: {}", uuid,
                 all.unusable().at(uuid));
  return Error(Code::kFailedPrecondition,
               "the daemon does not see {}; start it without CUDA_VISIBLE_DEVICES or gpu.devices",
               uuid);
}

StatusOr<v1::DeviceSelector> DeviceFor(const FamilyCode& code, v1::DeviceSelector selector) {
  if (!code.submission || code.submission->devices.size() != 1) return selector;
  const v1::DeviceKind only = *code.submission->devices.begin();
  if (selector.kind() != v1::DEVICE_KIND_UNSPECIFIED && selector.kind() != only)
    return BadInput("{} has kernels only for {}", code.operation,
                    only == v1::DEVICE_KIND_CPU ? "the CPU" : "a GPU");
  selector.set_kind(only);
  return selector;
}

}  // namespace hone
