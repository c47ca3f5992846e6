#include "base/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstdlib>

namespace hone {

StatusOr<SharedLibrary> SharedLibrary::Open(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (void* handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return SharedLibrary(handle, name);
  }
  std::vector<std::filesystem::path> folders = WheelFolders();
  folders.emplace_back();
  if (const char* home = std::getenv("CUDA_HOME"))
    folders.emplace_back(std::string(home) + "/lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  for (const std::filesystem::path& folder : folders) {
    for (const char* name : names) {
      if (void* handle = dlopen((folder / name).c_str(), RTLD_LAZY))
        return SharedLibrary(handle, name);
    }
  }
  return Error(Code::kFailedPrecondition,
               "cannot load {}; if it is installed, add its folder to LD_LIBRARY_PATH",
               fmt::join(names, " or "));
}

std::optional<std::filesystem::path> SharedLibrary::FolderOf(const char* name) {
  void* const handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  link_map* loaded = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return std::nullopt;
  return std::filesystem::path(loaded->l_name).parent_path();
}

StatusOr<void*> SharedLibrary::Find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  return Error(Code::kFailedPrecondition, "{} has no {}; Hone needs CUDA 12.4 or later", name_,
               symbol);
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
