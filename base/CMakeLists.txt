hone_library(hone_base
  file_lock.cc files.cc hash.cc loaded_code.cc machine.cc numbers.cc process.cc shared_library.cc unix_socket.cc
  private_folder.cc process_limits.cc
  private_files.cc
  USES absl::flat_hash_map absl::status absl::statusor absl::strings fmt::fmt Threads::Threads
  HIDES absl::time OpenSSL::Crypto PkgConfig::xxhash ${CMAKE_DL_LIBS})
