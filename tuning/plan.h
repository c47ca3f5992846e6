// Writing and reading plans.
#pragma once

#include <cstring>
#include <initializer_list>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

v1::Argument SlotArgument(int slot);

template <typename T>
  requires std::is_trivially_copyable_v<T>
v1::Argument ScalarArgument(const T& value) {
  v1::Argument argument;
  argument.set_scalar(&value, sizeof value);
  return argument;
}

// In a host function: the value of an argument. A scalar's bytes need not be aligned.
template <typename T>
  requires std::is_trivially_copyable_v<T>
T ValueOf(const void* argument) {
  T value;
  std::memcpy(static_cast<void*>(&value), argument, sizeof(T));
  return value;
}

// A plan of one call on the CPU.
v1::Plan HostPlan(const std::string& function, std::initializer_list<v1::Argument> arguments);

// A plan of one kernel, with the given arguments in place of any that it had.
template <typename... Arguments>
v1::Plan KernelPlan(v1::KernelStep kernel, Arguments... arguments) {
  (kernel.mutable_arguments()->Add(std::move(arguments)), ...);
  v1::Plan plan;
  *plan.add_steps()->mutable_kernel() = std::move(kernel);
  return plan;
}

// The modules that a plan's steps name. Points into `plan`.
std::vector<v1::Module*> ModulesOf(v1::Plan& plan);

// An image followed by the symbol of each of its module's names, and that table read back.
std::string WithSymbols(std::string image, const std::map<std::string, std::string>& symbols);
std::map<std::string, std::string> SymbolsOf(std::string_view image);

// Ineligible, with the reason, if a caller with these constraints could not launch the plan.
Status CheckConstraints(const v1::Plan& plan, const v1::Constraints& constraints);

// Whether the plan's strategy means the same at other sizes. A library's fourth suggestion does
// not.
bool CarriesOver(const v1::Plan& plan);

}  // namespace hone
