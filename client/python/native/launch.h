// The hot path: from a framework's tensors to a launch.
#pragma once

#include <map>

#include "client/cpp/client.h"
#include "client/python/native/errors.h"
#include "client/python/native/view.h"

namespace hone::python {

using Attributes = std::map<std::string, std::string>;

// Raises unless the tensors are on one device, and of types that operations take.
Call CallOf(std::string_view operation, std::span<const View> views, size_t inputs,
            const Attributes& attributes);

// A GpuScope that raises if it cannot be entered.
class OnGpu : kernels::GpuScope {
 public:
  explicit OnGpu(int ordinal) : kernels::GpuScope(ordinal) {
    if (!status().ok()) Raise(status());
  }
};

void LaunchPlan(const Plan& plan, std::span<const uintptr_t> tensors, uintptr_t workspace,
                uintptr_t stream, const Attributes& scalars);

// Launches on the stream of the first input's framework, which makes the outputs if none are given.
// Returns them, or None if the tensors are on the host. If Hone does not know the streams of some
// tensor's framework, the call also waits for the launch to end.
nb::object LaunchOperation(Client& client, TensorClasses& classes, std::string_view operation,
                           const nb::tuple& inputs, const nb::tuple& outputs,
                           const Attributes& attributes, const Attributes& scalars,
                           ResolveOptions options);

}  // namespace hone::python
