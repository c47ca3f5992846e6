// Making and passing on absl::Status. A message names the thing, the cause and the way out.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace hone {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;
using Code = absl::StatusCode;

template <typename... Args>
Status Error(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// The caller's input is at fault.
template <typename... Args>
Status BadInput(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Code::kInvalidArgument, format, std::forward<Args>(args)...);
}

// A strategy cannot serve a problem.
template <typename... Args>
Status Ineligible(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Code::kUnimplemented, format, std::forward<Args>(args)...);
}

// The message, followed by what errno says.
template <typename... Args>
Status SystemError(fmt::format_string<Args...> format, Args&&... args) {
  const std::error_code cause(errno, std::generic_category());
  return Error(Code::kFailedPrecondition, "{}: {}",
               fmt::format(format, std::forward<Args>(args)...), cause.message());
}

// What every unfinished request gets when the daemon is told to stop.
inline Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

inline std::string MessageOf(const Status& status) { return std::string(status.message()); }

// The same status, with "context: " before its message.
inline Status Within(std::string_view context, const Status& status) {
  return status.ok() ? status : Error(status.code(), "{}: {}", context, MessageOf(status));
}

}  // namespace hone

#define HONE_RETURN_IF_ERROR(...)                                                       \
  do {                                                                                  \
    if (::absl::Status hone_error = (__VA_ARGS__); !hone_error.ok()) return hone_error; \
  } while (false)

#define HONE_JOIN_EXPANDED(a, b) a##b
#define HONE_JOIN(a, b) HONE_JOIN_EXPANDED(a, b)

// `target` is a declaration or an existing variable.
#define HONE_ASSIGN_OR_RETURN(target, ...)                                                      \
  auto HONE_JOIN(hone_result, __LINE__) = (__VA_ARGS__);                                        \
  if (!HONE_JOIN(hone_result, __LINE__).ok()) return HONE_JOIN(hone_result, __LINE__).status(); \
  target = *std::move(HONE_JOIN(hone_result, __LINE__))
