#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/status.h"
#include "tuning/family/plan.h"

namespace hone::kernels {

using Stream = void*;                    // A CUstream or cudaStream_t. Host steps ignore it.
using Buffers = std::span<void* const>;  // Addresses, by slot.

inline constexpr int kMaxArguments = 64;

// Room for an argument that is made at launch: a tensor map, or a record.
struct alignas(64) MadeArgument {
  std::array<char, 640> bytes;
};

// Where a slot's or a scalar's value lies, which is what kernels and host functions are given.
inline void* AddressOfValue(const v1::Argument& argument, Buffers buffers) {
  if (argument.has_scalar_slot()) return buffers[argument.scalar_slot()];
  if (argument.has_slot()) return static_cast<void*>(const_cast<void**>(&buffers[argument.slot()]));
  return const_cast<char*>(argument.scalar().data());
}

// The same for any argument but a tensor map. A record is completed in `room`.
inline void* AddressOfValue(const v1::Argument& argument, Buffers buffers, MadeArgument& room) {
  if (!argument.has_record()) return AddressOfValue(argument, buffers);
  argument.record().bytes().copy(room.bytes.data(), room.bytes.size());
  for (const v1::Record::Field& field : argument.record().fields()) {
    char* const place = &room.bytes[field.position()];
    const uint64_t value = field.has_slot() ? ValueOf<uint64_t>(place) +
                                                  reinterpret_cast<uintptr_t>(buffers[field.slot()])
                                            : ValueOf<uint64_t>(buffers[field.scalar_slot()]);
    std::memcpy(place, &value, sizeof value);
  }
  return room.bytes.data();
}

// A plan's step, loaded. It queues its work without allocating or waiting, from any thread.
struct LoadedStep {
  std::function<Status(Buffers, Stream)> run;
  std::optional<int64_t> workspace_bytes =
      {};  // If it turns out to need less than its plan allows.
};

// Gives the image that a module's hash names.
using FetchImage = std::function<StatusOr<std::string>(const std::string& hash)>;

// Loads GPU steps into the calling thread's CUDA context, and shares modules and library handles
// between them. What it returns may outlive it. Thread-safe.
class GpuLoader {
 public:
  // So many of the modules that were used last stay loaded without a step.
  static std::unique_ptr<GpuLoader> Create(size_t kept_modules);
  virtual ~GpuLoader() = default;

  // Makes the vendor libraries ready in this context, which Load would otherwise do.
  virtual void Wake() = 0;

  virtual StatusOr<LoadedStep> Load(const v1::Plan& plan, const v1::Step& step,
                                    const FetchImage& fetch) = 0;
};

}  // namespace hone::kernels
