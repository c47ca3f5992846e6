#include "client/formats/sources.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <ranges>

#include "client/formats/text_file.h"
#include "tuning/family/blueprint.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// With its opening quote or bracket; empty if the line is no #include. Conditions are ignored: a
// header too many does no harm.
std::string IncludedBy(absl::string_view line) {
  for (const absl::string_view word : {"#", "include"}) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::ConsumePrefix(&line, word)) return "";
  }
  line = absl::StripLeadingAsciiWhitespace(line);
  return line.find_first_of("\"<") == 0 ? std::string(line.substr(0, line.find_first_of("\">", 1)))
                                        : "";
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return *path.lexically_relative(folder).begin() != "..";
}

}  // namespace

Sources::Sources(const Path& folder) {
  std::error_code ignored;
  folder_ = fs::weakly_canonical(fs::absolute(folder / ".", ignored), ignored);
}

Status Sources::Add(v1::Kernel& kernel, const std::vector<std::string>& headers) {
  kernels_.push_back(&kernel);
  const Path file = (folder_ / kernel.file()).lexically_normal();
  if (CompilerOf(kernel) == v1::COMPILER_READY) {
    HONE_ASSIGN_OR_RETURN(contents_[file],
                          file.extension() == ".ptx" ? ReadText(file) : ReadInput(file));
    return OkStatus();
  }
  std::vector<Path> search;
  for (const std::string& option : kernel.options()) {
    if (!FolderOf(option).empty()) search.push_back(FolderOf(option));
  }
  for (const std::string& header : headers)
    HONE_RETURN_IF_ERROR(Read((folder_ / header).lexically_normal(), search));
  return Read(file, search);
}

Status Sources::Read(const Path& path, const std::vector<Path>& search) {
  if (contents_.contains(path)) return OkStatus();
  HONE_ASSIGN_OR_RETURN(contents_[path], ReadText(path));
  for (const absl::string_view line : absl::StrSplit(contents_[path], '\n')) {
    const std::string include = IncludedBy(line);
    if (include.size() < 2 || include[1] == '/') continue;
    std::vector<Path> folders = search;
    if (include[0] == '"') folders.insert(folders.begin(), path.parent_path());
    std::error_code ignored;
    const auto found = std::ranges::find_if(folders, [&](const Path& folder) {
      return fs::is_regular_file(folder / include.substr(1), ignored);
    });
    if (found != folders.end())
      HONE_RETURN_IF_ERROR(Read((*found / include.substr(1)).lexically_normal(), search));
  }
  return OkStatus();
}

bool Sources::Mention(std::string_view text) const {
  return std::ranges::any_of(std::views::values(contents_), [&](const std::string& content) {
    return content.find(text) != std::string::npos;
  });
}

void Sources::MoveInto(v1::Definition& definition) {
  if (contents_.empty()) return;
  Path root = contents_.begin()->first.parent_path();
  const auto widen = [&](const Path& path) {
    while (!IsWithin(path, root)) root = root.parent_path();
  };
  const auto is_used = [&](const Path& folder) {
    return std::ranges::any_of(std::views::keys(contents_),
                               [&](const Path& path) { return IsWithin(path, folder); });
  };
  for (const Path& path : std::views::keys(contents_)) widen(path);
  for (const v1::Kernel* kernel : kernels_) {
    for (const std::string& option : kernel->options()) {
      if (const Path folder = FolderOf(option); !folder.empty() && is_used(folder)) widen(folder);
    }
  }
  for (v1::Kernel* kernel : kernels_) {
    kernel->set_file((folder_ / kernel->file()).lexically_normal().lexically_relative(root));
    for (std::string& option : *kernel->mutable_options()) {
      if (const Path folder = FolderOf(option); !folder.empty() && is_used(folder))
        option = "-I" + folder.lexically_relative(root).string();
    }
  }
  for (auto& [path, content] : contents_) {
    v1::File& file = *definition.add_files();
    file.set_name(path.lexically_relative(root));
    file.set_content(std::move(content));
  }
}

Sources::Path Sources::FolderOf(const std::string& option) const {
  if (!option.starts_with("-I") || option.starts_with("-I/usr/")) return {};
  return (folder_ / option.substr(2) / "").lexically_normal().parent_path();
}

}  // namespace hone
