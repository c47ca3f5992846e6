// Which of CUDA's versions go together.
#pragma once

#include <compare>
#include <string>

#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

struct CudaVersion {
  int major = 0;
  int minor = 0;

  static CudaVersion OfCode(int64_t code);  // As CUDA's functions give it, such as 12080.
  static CudaVersion Parse(
      const std::string& text);  // From "12.8" or "12.8.93". Zero if it is none.

  std::string Text() const;
  auto operator<=>(const CudaVersion&) const = default;
};

inline constexpr CudaVersion kOldestDriver = {12, 4};  // For cuFuncGetParamInfo.
inline constexpr CudaVersion kOldestNvrtc = {12, 6};   // For texts as operands of inline assembly.

// One of Environment.versions; empty if it is absent.
std::string VersionOf(const v1::Environment& environment, const std::string& component);

// Whether the GPU and its driver can run what a toolkit of that version has built. `what` is the
// subject of the message.
Status CheckRunsOn(const v1::Environment& gpu, CudaVersion toolkit, const std::string& what);

}  // namespace hone
