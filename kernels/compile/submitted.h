// Builds the modules of callers' definitions.
#pragma once

#include <filesystem>

#include "tuning/family/family.h"

namespace hone::kernels {

struct SubmittedBuild {
  const v1::Module& module;
  const SourceFiles& files;
  const v1::Environment& device;
};

// Returns the image with its names and its log. Fails with kUnknown, and the compiler's first
// messages, if the source is at fault.
//
// It works in `folder`, which it makes the current one. Source can name any file, so the process
// should be confined.
StatusOr<std::string> CompileSubmitted(const SubmittedBuild& build,
                                       const std::filesystem::path& folder);

}  // namespace hone::kernels
