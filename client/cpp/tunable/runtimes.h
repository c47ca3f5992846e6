// Tells the libraries that hold a program's state from those that only serve it.
#pragma once

#include <algorithm>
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
      is_among({"libgomp", "libomp", "libiomp", "libtbb", "libopenblas", "libmkl", "libblis"}) ||
      is_among({"libgrpc", "libgpr", "libabsl", "libupb", "libprotobuf", "libcares", "libssl",
                "libcrypto"});
  return is_runtime ? Owner::kRuntime : Owner::kProgram;
}

}  // namespace hone::internal
