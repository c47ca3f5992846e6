hone_library(hone_client
  cpp/call.cc cpp/client.cc
  cpp/autotune/attempt.cc cpp/autotune/autotuner.cc cpp/autotune/check.cc
  cpp/autotune/local_measurer.cc cpp/autotune/offering.cc cpp/autotune/snapshot.cc
  cpp/autotune/blind_spots.cc cpp/autotune/lines.cc cpp/autotune/variation.cc cpp/autotune/verifier.cc
  cpp/autotune/watch.cc
  cpp/connection/admin_calls.cc cpp/connection/artifact_calls.cc cpp/connection/choose_calls.cc
  cpp/connection/connection.cc cpp/connection/device.cc cpp/connection/execute_calls.cc
  cpp/connection/live_calls.cc cpp/connection/offline_bundle.cc cpp/connection/route_calls.cc
  cpp/lease/fatal_signal_hook.cc cpp/lease/held_lease.cc
  cpp/once/explore_queue.cc cpp/once/once_tuner.cc
  cpp/plans/fetch.cc cpp/plans/plan_cache.cc cpp/plans/profiler.cc
  cpp/transport/channel.cc cpp/transport/credentials.cc cpp/transport/daemon_command.cc cpp/transport/fork.cc
  cpp/transport/pending_call.cc cpp/transport/start_daemon.cc cpp/transport/waiting.cc
  cpp/tunable/address_space.cc cpp/tunable/call_filter.cc cpp/tunable/call_spy.cc cpp/tunable/footprint.cc
  cpp/tunable/heap.cc cpp/tunable/reach.cc cpp/tunable/reachable.cc cpp/tunable/sandbox.cc
  cpp/tunable/extents.cc cpp/tunable/side_effects.cc cpp/tunable/threads.cc cpp/tunable/write_guard.cc
  USES hone_config hone_formats hone_launch
  HIDES hone_grpc PkgConfig::seccomp ${CMAKE_DL_LIBS})

hone_library(hone_routing
  routing/bucket.cc routing/contest.cc routing/daemon.cc routing/demand.cc routing/kernels.cc routing/keys.cc
  routing/router.cc routing/task_queue.cc
  USES hone_client)

hone_library(hone_formats
  formats/definition.cc formats/definition_reader.cc formats/document.cc formats/gzip.cc formats/hints.cc
  formats/kernel_toml.cc formats/npy.cc formats/recorded_space.cc formats/results.cc formats/sources.cc
  formats/t1.cc formats/text_file.cc formats/tunable_op.cc formats/workload.cc
  USES hone_tuning
  HIDES absl::time nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB)

hone_program(hone
  cli/admin.cc cli/command_line.cc cli/daemon.cc cli/doctor.cc cli/exec.cc cli/explanation.cc cli/export.cc
  cli/main.cc cli/output.cc cli/profile.cc cli/progress_bar.cc cli/queries.cc cli/replay.cc cli/residents.cc
  cli/run.cc cli/space.cc cli/stats.cc cli/supervise.cc cli/top.cc cli/tune.cc
  USES hone_client hone_formats CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")

if(HONE_PYTHON)
  add_subdirectory(python)
endif()
