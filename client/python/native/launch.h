// The hot path: from a framework's tensors to a launch.
#pragma once

#include <absl/cleanup/cleanup.h>

#include <map>

#include "client/cpp/client.h"
#include "client/python/native/errors.h"
#include "client/python/native/view.h"

namespace hone::python {

using Attributes = std::map<std::string, std::string>;

// Raises unless the tensors are on one device, and of types that operations take.
Call CallOf(std::string_view operation, std::span<const View> views, size_t inputs,
            const Attributes& attributes);

// Until the result is destroyed, this thread's context is on that GPU. A negative ordinal means as
// it is.
inline auto OnGpu(int ordinal) {
  return absl::MakeCleanup([before = ordinal < 0 ? nullptr : ValueOrRaise(EnterGpu(ordinal))] {
    if (before != nullptr) UseContext(before).IgnoreError();
  });
}

void LaunchPlan(const Plan& plan, std::span<const uintptr_t> tensors, uintptr_t workspace,
                uintptr_t stream, const Attributes& scalars);

// Launches on the stream of the first input's framework, which makes the outputs if none are given.
// Returns them, or None if the tensors are on the host.
nb::object LaunchOperation(Client& client, TensorClasses& classes, std::string_view operation,
                           const nb::tuple& inputs, const nb::tuple& outputs,
                           const Attributes& attributes, const Attributes& scalars,
                           ResolveOptions options);

// Equal for tensors whose types, shapes, strides, alignments and devices are. Any may be None.
nb::bytes LayoutOf(TensorClasses& classes, const nb::tuple& tensors);

// Launches on tensors that lie as the plan's problem says, whatever their shapes are. Those of the
// inputs that are None have no slot. The output's framework gives the stream and the workspace.
void LaunchOn(const Plan& plan, TensorClasses& classes, const nb::tuple& inputs, nb::handle output);

}  // namespace hone::python
