hone_library(hone_client
  cpp/autotuner.cc cpp/call.cc cpp/channel.cc cpp/client.cc cpp/connection.cc cpp/device.cc
  cpp/lease.cc cpp/local_measurer.cc cpp/snapshot.cc cpp/start_daemon.cc
  USES hone_config hone_launch
  HIDES hone_grpc ${CMAKE_DL_LIBS})
target_compile_features(hone_client PUBLIC cxx_std_20)
add_library(hone::client ALIAS hone_client)

hone_library(hone_formats
  formats/gzip.cc formats/npy.cc formats/recorded_space.cc formats/workload.cc
  USES hone_tuning
  HIDES nlohmann_json::nlohmann_json ZLIB::ZLIB)

hone_program(hone
  cli/daemon.cc cli/explanation.cc cli/main.cc cli/output.cc cli/progress_bar.cc cli/queries.cc
  cli/replay.cc cli/run.cc cli/tune.cc
  USES hone_client hone_formats CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")

if(HONE_PYTHON)
  add_subdirectory(python)
endif()
