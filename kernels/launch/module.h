#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/launch/driver.h"

namespace hone::kernels {

// Compiled code, loaded into one CUDA context. Thread-safe.
class Module : public std::enable_shared_from_this<Module> {
 public:
  // Loads into the calling thread's context.
  static StatusOr<std::shared_ptr<Module>> Load(const std::string& image);

  Module(CUcontext context, CUmodule module, std::map<std::string, std::string> symbols)
      : context_(context), module_(module), symbols_(std::move(symbols)) {}
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // Valid for as long as this lives.
  StatusOr<CUfunction> Function(const std::string& name) const;

  // Fails with Ineligible if the variable has fewer than `bytes`.
  StatusOr<CUdeviceptr> Variable(const std::string& name, size_t bytes) const;

  // Lets the function be launched with that much dynamic shared memory, as well as with what it
  // could before.
  Status AllowSharedBytes(CUfunction function, int bytes);

  // Never unloads it. A captured graph holds its functions, and does not say when it is done.
  void KeepForever();

 private:
  const char* SymbolOf(const std::string& name) const;

  CUcontext context_;
  CUmodule module_;
  const std::map<std::string, std::string> symbols_;
  std::mutex mutex_;
  std::map<CUfunction, int> shared_bytes_;  // Guarded by mutex_.
  std::once_flag kept_;
  std::shared_ptr<Module> self_;  // Written once, under kept_.
};

}  // namespace hone::kernels
