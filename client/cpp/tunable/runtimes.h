// Tells the libraries that hold a program's state from those that only serve it.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

namespace hone::internal {

enum class Owner {
  kProgram,
  kStandardLibrary,  // Its variables are its own, but its objects are the program's.
  kRuntime,          // Its state changes with every use, and the program does not see that.
};

inline Owner OwnerOf(std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  const auto is_among = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return file.starts_with(start); });
  };
  if (is_among({"libstdc++", "libc++"})) return Owner::kStandardLibrary;
  const bool is_runtime =
      is_among({"ld-", "libc.", "libm.", "libgcc_s", "libasan", "libtsan", "libubsan"}) ||
      is_among({"libcuda", "libcublas", "libcudnn", "libcufft", "libcuso", "libcusp", "libnv"}) ||
      is_among({"libgomp", "libomp", "libiomp", "libtbb", "libhwloc", "libudev"}) ||
      is_among({"libopenblas", "libmkl", "libblis"}) ||
      is_among({"libgrpc", "libgpr", "libabsl", "libupb", "libprotobuf", "libcares", "libssl",
                "libcrypto", "libaddress_sorting"});
  return is_runtime ? Owner::kRuntime : Owner::kProgram;
}

inline bool IsProgram(std::string_view path) { return OwnerOf(path) == Owner::kProgram; }

// By its name, of which the kernel keeps 15 characters.
inline Owner OwnerOfThread(std::string_view name) {
  constexpr std::array kRuntimes = {"hone-",        "grpc",          "default-execut", "resolver-",
                                    "event_engine", "timer_manager", "lifeguard"};
  const auto starts = [&](const char* start) { return name.starts_with(start); };
  return std::ranges::any_of(kRuntimes, starts) ? Owner::kRuntime : Owner::kProgram;
}

}  // namespace hone::internal
