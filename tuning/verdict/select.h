#pragma once

#include "base/status.h"
#include "hone/v1/messages.pb.h"
#include "tuning/family/family.h"

namespace hone {

// The id of a GPU or of a MIG instance that stands in the text, with whatever follows it up to a
// blank. Empty if there is none.
std::string GpuIdIn(const std::string& text);

inline bool NamesCard(const v1::DeviceSelector& selector) {
  return !selector.uuid().empty() || selector.has_index();
}

// The device that a request names; for a machine, its first GPU. Points into `all`, whose last
// device is the CPU.
StatusOr<const v1::Device*> SelectDevice(const v1::ListDevicesResponse& all,
                                         const v1::DeviceSelector& selector);

// Narrows a request's choice to the kind of device that a definition has kernels for.
StatusOr<v1::DeviceSelector> DeviceFor(const FamilyCode& code, v1::DeviceSelector selector);

}  // namespace hone
