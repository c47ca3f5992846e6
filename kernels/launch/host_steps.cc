#include "kernels/launch/host_steps.h"

#include <dlfcn.h>

#include <array>
#include <cstring>

#include "base/files.h"
#include "base/hash.h"

namespace hone::kernels {
namespace {

using Entry = std::function<void(std::span<void* const>)>;

// A library is never unloaded: threads that it has started, such as OpenMP's, may still be in it.
StatusOr<Entry> EntryOfLibrary(const v1::HostStep& step, const std::filesystem::path& folder,
                               const FetchImage& fetch) {
  const std::filesystem::path path = folder / (step.module().hash() + ".so");
  HONE_ASSIGN_OR_RETURN(const std::string image, fetch(step.module().hash()));
  if (Hash(image) != step.module().hash())
    return Error(Code::kDataLoss, "the module {} arrived damaged", step.module().hash());
  HONE_RETURN_IF_ERROR(WriteFile(path, {image}));
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  unlink(path.c_str());
  void* const function = library == nullptr ? nullptr : dlsym(library, step.function().c_str());
  if (function == nullptr)
    return Error(Code::kFailedPrecondition, "cannot load {}: {}", step.module().source(),
                 dlerror());
  return [function](std::span<void* const> values) {
    reinterpret_cast<void (*)(void* const*)>(function)(values.data());
  };
}

StatusOr<Entry> EntryOf(const v1::HostStep& step, const HostCode& code, const FetchImage& fetch) {
  if (step.has_module() && !code.folder.empty()) return EntryOfLibrary(step, code.folder, fetch);
  if (!step.has_module() && code.functions.contains(step.function()))
    return code.functions.at(step.function());
  return Ineligible("'{}' runs only in the daemon; use Execute", step.function());
}

}  // namespace

StatusOr<LoadedStep> LoadHostStep(const v1::HostStep& step, const HostCode& code,
                                  const FetchImage& fetch) {
  HONE_ASSIGN_OR_RETURN(const Entry entry, EntryOf(step, code, fetch));
  return LoadedStep{[step, entry](Buffers buffers, Stream) {
    std::array<MadeArgument, kMaxArguments> made;  // NOLINT: written before it is read.
    std::array<void*, kMaxArguments> values{};
    for (int i = 0; i < step.arguments_size(); ++i)
      values[i] = AddressOfValue(step.arguments(i), buffers, made[i]);
    entry(std::span(values).first(step.arguments_size()));
    return OkStatus();
  }};
}

LoadedStep LoadHostCopy(const v1::CopyStep& step) {
  return {[step](Buffers buffers, Stream) {
    if (!step.has_from()) {
      std::memset(buffers[step.to()], 0, step.bytes());
    } else if (buffers[step.from()] != buffers[step.to()]) {
      std::memmove(buffers[step.to()], buffers[step.from()], step.bytes());
    }
    return OkStatus();
  }};
}

}  // namespace hone::kernels
