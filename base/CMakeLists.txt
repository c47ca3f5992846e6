hone_library(hone_base
  file_lock.cc files.cc fork_safe_mutex.cc hash.cc loaded_code.cc machine.cc numbers.cc
  private_files.cc process.cc process_limits.cc shared_library.cc unix_socket.cc
  USES absl::flat_hash_map absl::status absl::statusor absl::strings fmt::fmt Threads::Threads
  HIDES absl::time OpenSSL::Crypto PkgConfig::xxhash ${CMAKE_DL_LIBS})
