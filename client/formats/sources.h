#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "base/status.h"
#include "hone/v1/definition.pb.h"

namespace hone {

// Collects the files that a definition's kernels need. Their names are relative to the nearest
// folder that holds them all, so the same files give the same definition wherever they are.
class Sources {
 public:
  // Relative paths start from `folder`.
  explicit Sources(const std::filesystem::path& folder);

  // Reads the kernel's file, `headers`, and what they include from beside them or from a folder of
  // an -I option. Absolute includes and folders under /usr are left for the daemon's compiler.
  Status Add(v1::Kernel& kernel, const std::vector<std::string>& headers);

  bool Mention(std::string_view text) const;

  // Adds the files, and renames them in the kernels, which must still be where they were.
  void MoveInto(v1::Definition& definition);

 private:
  using Path = std::filesystem::path;

  Status Read(const Path& path, const std::vector<Path>& search);
  Path FolderOf(const std::string& option) const;  // Empty if it names none of the caller's.

  Path folder_;
  std::map<Path, std::string> contents_;
  std::vector<v1::Kernel*> kernels_;
};

}  // namespace hone
