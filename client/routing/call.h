// What passes between a library's operators and the Router. PyTorch's bridge is built apart from
// the rest of Hone, so this needs only the standard library.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace hone::routing {

// As in v1::DType.
enum class Type : uint8_t { kF16 = 1, kBf16 = 2, kF32 = 3, kF64 = 4, kI8 = 5, kI64 = 8 };

// One of a problem's tensors.
struct Operand {
  static constexpr int kMostRank = 8;

  Type type;
  int rank;
  int alignment;  // Of its address, up to 256 bytes; on the host, as it would be on a GPU.
  void* address;  // An output has none before AllocateOutputs.
  std::array<int64_t, kMostRank> sizes;
  std::array<int64_t, kMostRank> strides;  // In elements.
};

// A v1::Problem, in a form that is quick to build.
struct Problem {
  static constexpr int kMostOperands = 15;  // As many as a product with an epilogue has.

  std::string_view operation;
  std::string attributes;  // " name=value" for each, the numerics too.
  int inputs = 0;
  int count = 0;
  std::array<Operand, kMostOperands> slots;  // Only the first `count` are ever read.

  std::span<const Operand> operands() const { return std::span(slots).first(count); }
};

// One call of a library's operator, which either the library's own kernel or Hone's can run.
class LibraryCall {
 public:
  std::string_view name;  // Such as "aten::addmm". A refusal and this outlive the call.
  uint32_t settings = 0;  // Those of the library's switches that change its own kernel.
  int gpu = -1;           // Its ordinal; negative on the host.
  int stands_for = 1;     // How many calls it counts as, where the others go unseen.

  // Whether a contest also counts the time that the host takes to queue it. In a CUDA graph that is
  // free, and then only a kernel's own default can tell whether it won on the device.
  bool counts_host = true;

  // Why the library is to run it. If it has problems all the same, a caller may insist on Hone.
  std::string_view refusal;

  // What Hone would run, in order.
  std::array<Problem, 2> parts;
  int part_count = 0;
  std::span<const Problem> problems() const { return std::span(parts).first(part_count); }

  // A call may be run many times, and the last run's results stand. The library's exceptions pass
  // through.
  virtual void RunRival() = 0;

  // These come before and after Hone's kernels. The first gives the outputs their addresses, and is
  // false if there is no memory.
  virtual bool AllocateOutputs() = 0;
  virtual void Finish() {}

  // From the library's allocator, for work on the stream. Null if there is no memory.
  virtual std::shared_ptr<char> Allocate(int64_t bytes) = 0;
  virtual void* stream() const = 0;

 protected:
  LibraryCall() {}  // NOLINT: unlike a defaulted one, this never clears the operands.
  ~LibraryCall() = default;
};

// How calls like one that has just run are dealt with.
enum class Outcome : uint8_t { kOpen, kLeftToRival, kTakenByHone };

// The Router, as a library's operators see it. Thread-safe.
class Routing {
 public:
  // Runs the call, with one kernel or the other.
  virtual Outcome Run(LibraryCall& call) = 0;

  // Whether it must see every call, even of an operator that it has never won.
  virtual bool insists() const = 0;

  // The library is about to take more of the memory of this thread's GPU.
  virtual void MakeRoom() = 0;

 protected:
  ~Routing() = default;
};

}  // namespace hone::routing
