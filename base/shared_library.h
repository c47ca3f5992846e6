#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace hone {

// A library that is loaded at run time, and stays loaded until the process ends.
class SharedLibrary {
 public:
  using Check = std::function<Status(const SharedLibrary&)>;

  // Opens the first copy that has one of the names and passes the check. It looks at what the
  // process has loaded already, such as PyTorch's; then in WheelFolders, LD_LIBRARY_PATH and
  // CUDA_HOME; then where the system does; then in /usr/local/cuda. If there are copies and none
  // passes, it says why of each.
  static StatusOr<SharedLibrary> Open(std::initializer_list<const char*> names,
                                      const Check& check = {});

  // Where the process has loaded it from, if it has.
  static std::optional<std::filesystem::path> FolderOf(const char* name);

  std::filesystem::path folder() const;

  template <typename Function>
  Status Bind(const char* symbol, Function*& function) const {
    HONE_ASSIGN_OR_RETURN(void* const address, Find(symbol));
    function = reinterpret_cast<Function*>(address);
    return OkStatus();
  }

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  StatusOr<void*> Find(const char* symbol) const;

  void* handle_;
  std::string name_;
};

// Those of this program, and of the shared library that Hone's code is in, if any.
std::vector<std::filesystem::path> OwnFolders();

// If Hone is installed as a Python package: the libraries' folders of NVIDIA's wheels beside it.
std::vector<std::filesystem::path> WheelFolders();

}  // namespace hone

// For tables of functions that are listed once, as a macro that applies its argument to each name.
// A name is expanded first, because CUDA's headers map cuMemAlloc to cuMemAlloc_v2 and so on.
#define HONE_QUOTE(name) #name
#define HONE_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT: a declaration.
#define HONE_BIND_FUNCTION(name) HONE_RETURN_IF_ERROR(library.Bind(HONE_QUOTE(name), table.name));
