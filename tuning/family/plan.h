// Writing and reading plans.
#pragma once

#include <cstring>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "base/padding.h"
#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

v1::Argument SlotArgument(int slot);

// Padding is zeroed where the compiler can, so that a strategy always gives the same plan.
template <typename T>
  requires std::is_trivially_copyable_v<T>
std::string BytesOfValue(const T& value) {
  const ZeroPadded<T> copy(value);
  return {reinterpret_cast<const char*>(&copy), sizeof value};
}

template <typename T>
v1::Argument ScalarArgument(const T& value) {
  v1::Argument argument;
  argument.set_scalar(BytesOfValue(value));
  return argument;
}

// Like ScalarArgument, for a struct whose fields BindAddress and BindScalar then name.
template <typename T>
v1::Argument RecordArgument(const T& value) {
  v1::Argument argument;
  argument.mutable_record()->set_bytes(BytesOfValue(value));
  return argument;
}

// The pointer at `position` in the record will point `offset` bytes into the slot's buffer.
void BindAddress(v1::Argument& record, size_t position, int slot, int64_t offset = 0);
void BindScalar(v1::Argument& record, size_t position, int scalar_slot);

// In a host function: the value of an argument. A scalar's bytes need not be aligned.
template <typename T>
  requires std::is_trivially_copyable_v<T>
T ValueOf(const void* argument) {
  T value;
  std::memcpy(static_cast<void*>(&value), argument, sizeof(T));
  return value;
}

// Appends a step: a call on the CPU.
void AddHostCall(v1::Plan& plan, const std::string& function,
                 std::initializer_list<v1::Argument> arguments);

// A plan of that step alone.
v1::Plan HostPlan(const std::string& function, std::initializer_list<v1::Argument> arguments);

template <typename... Arguments>
void AddArguments([[maybe_unused]] v1::KernelStep& kernel, Arguments... arguments) {
  (kernel.mutable_arguments()->Add(std::move(arguments)), ...);
}

// Appends a step: a kernel, with these arguments after any that it has.
template <typename... Arguments>
void AddKernel(v1::Plan& plan, v1::KernelStep kernel, Arguments... arguments) {
  AddArguments(kernel, std::move(arguments)...);
  *plan.add_steps()->mutable_kernel() = std::move(kernel);
}

// A plan of that step alone.
template <typename... Arguments>
v1::Plan KernelPlan(v1::KernelStep kernel, Arguments... arguments) {
  v1::Plan plan;
  AddKernel(plan, std::move(kernel), std::move(arguments)...);
  return plan;
}

// Enlarges the plan's workspace, and returns the offset of the new part, which is fully aligned.
int64_t ReserveWorkspace(v1::Plan& plan, int64_t bytes);

// The steps that do the work, with a nested plan's in its place. Points into `plan`.
std::vector<const v1::Step*> StepsOf(const v1::Plan& plan);

// A library is taken to use them for all but true f32.
bool MayUseTensorCores(const v1::Plan& plan);

// As Profile.features.
std::set<std::string> FeaturesUsed(const v1::Strategy& strategy, const v1::Plan& plan);

// The modules that a plan's steps name. Points into `plan`.
std::vector<v1::Module*> ModulesOf(v1::Plan& plan);

// An image followed by the symbol of each of its module's names and by its compiler's log, and
// those read back. A driver does not look that far.
std::string WithNotes(std::string image, const std::map<std::string, std::string>& symbols,
                      const std::string& log);
std::map<std::string, std::string> SymbolsOf(std::string_view image);
std::string CompilerLogOf(std::string_view image);

// Ineligible, with the reason, if a caller with these constraints could not launch the plan.
Status CheckConstraints(const v1::Plan& plan, const v1::Constraints& constraints);

// Whether the plan's strategy means the same at other sizes. A library's fourth suggestion does
// not. Nor does cuDNN's first for groups: it may be an engine that puts zero weights between them.
bool CarriesOver(const v1::Plan& plan);

}  // namespace hone
