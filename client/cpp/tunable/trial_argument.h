#pragma once

#include <cstring>

#include "client/cpp/tunable/arguments.h"

namespace hone::internal {

// What trials get for an argument. Reset undoes a run.
template <typename Arg>
struct TrialArgument {
  explicit TrialArgument(Arg& argument) : value(argument) {}
  void Reset() {}
  const auto& unchanged() const { return value; }

  Arg& value;
};

// Assigning to a container could free what the caller points to, so trials get a copy.
template <typename Arg>
concept CopiedForTrials =
    CopyableReference<Arg> && !std::is_trivially_copyable_v<std::remove_reference_t<Arg>>;

template <CopiedForTrials Arg>
struct TrialArgument<Arg> {
  using Plain = std::remove_reference_t<Arg>;

  explicit TrialArgument(Arg argument) : value(argument), original(std::addressof(argument)) {
    if constexpr (kHasCapacity) value.reserve(argument.capacity());
    began_at = Elements();
  }

  void Reset() {
    if constexpr (kHasCapacity) {
      if (value.capacity() != original->capacity()) {
        value = Plain();
        value.reserve(original->capacity());
      }
    }
    value = std::as_const(*original);
    began_at = Elements();
  }

  const auto& unchanged() const { return *original; }
  bool has_moved() const { return began_at != 0 && Elements() != 0 && Elements() != began_at; }

  // Where they lie side by side, or zero.
  uintptr_t Elements() const {
    if constexpr (SideBySide<Plain>) {
      if (!std::ranges::empty(value)) return reinterpret_cast<uintptr_t>(std::ranges::data(value));
    }
    return 0;
  }

  // For a fork alone. A function that also reaches the original by another name would not see its
  // own changes there. From now on it finds addresses that lead nowhere, and crashes.
  void SpoilOriginal() {
    constexpr uint64_t kNowhere = 0xdead'0000'0000'0000;
    auto* const bytes = reinterpret_cast<std::byte*>(original);
    spared = std::make_unique<Plain>(std::as_const(*original));
    if constexpr (kHasCapacity) spared->reserve(original->capacity());
    original = spared.get();
    for (size_t at = 0; at + sizeof kNowhere <= sizeof(Plain); at += sizeof kNowhere) {
      const uint64_t word = kNowhere + (at << 37);
      std::memcpy(bytes + at, &word, sizeof word);
    }
  }

  static constexpr bool kHasCapacity = requires(Plain plain) { Plain().reserve(plain.capacity()); };

  Plain value;
  Plain* original;
  std::unique_ptr<Plain> spared;
  uintptr_t began_at = 0;
};

// It stays where it is, which may be in memory that a GPU can reach.
template <CopyableReference Arg>
  requires(!CopiedForTrials<Arg>)
struct TrialArgument<Arg> {
  explicit TrialArgument(Arg argument) : value(argument), backup(argument) {}
  void Reset() { value = backup; }
  const auto& unchanged() const { return backup; }

  Arg value;
  std::remove_reference_t<Arg> backup;
};

}  // namespace hone::internal
