// Builds the modules of callers' definitions.
#pragma once

#include <filesystem>

#include "tuning/family.h"

namespace hone {

struct SubmittedBuild {
  const v1::Module& module;
  const SourceFiles& files;
  int compute_capability;
  std::string nvrtc_options;  // The operator's.
};

// Returns the image with its names. Fails with kUnknown, and the compiler's first messages, if the
// source is at fault.
//
// It works in `folder`, which it makes the current one. Source can name any file, so the process
// should be confined.
StatusOr<std::string> CompileSubmitted(const SubmittedBuild& build,
                                       const std::filesystem::path& folder);

}  // namespace hone
