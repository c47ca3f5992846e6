hone_library(hone_client
  cpp/artifacts.cc cpp/autotuner.cc cpp/calibrate.cc cpp/call.cc cpp/channel.cc cpp/check.cc cpp/client.cc
  cpp/connection.cc cpp/courier.cc cpp/credentials.cc cpp/curation.cc cpp/device.cc cpp/errands.cc
  cpp/examiner.cc cpp/execute.cc cpp/fetch.cc cpp/last_words.cc cpp/lease.cc cpp/live.cc
  cpp/local_measurer.cc cpp/offline.cc cpp/once.cc cpp/profiler.cc cpp/reach.cc cpp/route.cc cpp/snapshot.cc
  cpp/daemon_command.cc cpp/start_daemon.cc cpp/variation.cc cpp/waiting.cc
  USES hone_config hone_formats hone_launch
  HIDES hone_grpc ${CMAKE_DL_LIBS})

hone_library(hone_routing
  routing/bucket.cc routing/contest.cc routing/daemon.cc routing/demand.cc routing/errands.cc
  routing/kernels.cc routing/keys.cc routing/router.cc
  USES hone_client)

hone_library(hone_formats
  formats/definition.cc formats/definition_reader.cc formats/document.cc formats/gzip.cc formats/hints.cc
  formats/kernel_toml.cc formats/npy.cc formats/recorded_space.cc formats/results.cc formats/sources.cc
  formats/t1.cc formats/text_file.cc formats/tunable_op.cc formats/workload.cc
  USES hone_tuning
  HIDES absl::time nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB)

hone_program(hone
  cli/command_line.cc cli/curation.cc cli/daemon.cc cli/doctor.cc cli/exec.cc
  cli/explanation.cc cli/export.cc
  cli/main.cc cli/output.cc cli/profile.cc cli/progress_bar.cc cli/queries.cc cli/replay.cc
  cli/residents.cc cli/run.cc cli/space.cc cli/stats.cc cli/supervise.cc cli/top.cc cli/tune.cc
  USES hone_client hone_formats CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")

if(HONE_PYTHON)
  add_subdirectory(python)
endif()
