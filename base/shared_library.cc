#include "base/shared_library.h"

#include <absl/strings/str_split.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstdlib>
#include <set>

namespace hone {

namespace {

// An empty one stands for the system's search. That covers LD_LIBRARY_PATH too, but for one name at
// a time, so a newer library that it knows of would hide the one that the user has named.
std::vector<std::filesystem::path> LibraryFolders() {
  std::vector<std::filesystem::path> folders = WheelFolders();
  if (const char* path = secure_getenv("LD_LIBRARY_PATH")) {
    for (const auto folder : absl::StrSplit(path, ':', absl::SkipEmpty()))
      folders.emplace_back(std::string(folder));
  }
  if (const char* home = secure_getenv("CUDA_HOME"))
    folders.emplace_back(std::string(home) + "/lib64");
  folders.emplace_back();
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

}  // namespace

StatusOr<SharedLibrary> SharedLibrary::Open(std::initializer_list<const char*> names,
                                            const Check& check) {
  std::set<std::string> refusals;
  const auto open = [&](const std::filesystem::path& folder, int flags) {
    for (const char* name : names) {
      std::optional<SharedLibrary> library =
          SharedLibrary(dlopen((folder / name).c_str(), flags), name);
      if (library->handle_ == nullptr) continue;
      const Status status = check ? check(*library) : OkStatus();
      if (status.ok()) return library;
      refusals.insert(MessageOf(status));
      dlclose(library->handle_);
    }
    return std::optional<SharedLibrary>();
  };
  if (const auto loaded = open({}, RTLD_LAZY | RTLD_NOLOAD)) return *loaded;
  for (const std::filesystem::path& folder : LibraryFolders()) {
    if (const auto found = open(folder, RTLD_LAZY)) return *found;
  }
  if (!refusals.empty()) return Error(Code::kFailedPrecondition, "{}", fmt::join(refusals, "; "));
  return Error(Code::kFailedPrecondition,
               "cannot load {}; if it is installed, add its folder to LD_LIBRARY_PATH",
               fmt::join(names, " or "));
}

std::optional<std::filesystem::path> SharedLibrary::FolderOf(const char* name) {
  void* const handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  return SharedLibrary(handle, name).folder();
}

std::filesystem::path SharedLibrary::folder() const {
  link_map* loaded = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  return std::filesystem::path(loaded->l_name).parent_path();
}

StatusOr<void*> SharedLibrary::Find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  return Error(Code::kFailedPrecondition, "{} is too old: it has no {}", name_, symbol);
}

std::vector<std::filesystem::path> OwnFolders() {
  std::error_code ignored;
  std::vector<std::filesystem::path> files = {
      std::filesystem::read_symlink("/proc/self/exe", ignored)};
  if (Dl_info info; dladdr(reinterpret_cast<void*>(&OwnFolders), &info) != 0)
    files.emplace_back(info.dli_fname);
  std::vector<std::filesystem::path> folders;
  for (const std::filesystem::path& file : files) {
    if (file.is_absolute()) folders.push_back(file.parent_path());
  }
  return folders;
}

// CUDA 13's libraries share one folder, and CUDA 12's have one each.
std::vector<std::filesystem::path> WheelFolders() {
  std::vector<std::filesystem::path> folders;
  std::error_code ignored;
  for (const std::filesystem::path& package : OwnFolders()) {
    if (!exists(package / "__init__.py", ignored)) continue;
    for (const char* wheel : {"cu13", "cuda_nvrtc", "cublas", "cudnn"}) {
      std::filesystem::path folder = package.parent_path() / "nvidia" / wheel / "lib";
      if (is_directory(folder, ignored)) folders.push_back(std::move(folder));
    }
  }
  return folders;
}

}  // namespace hone
