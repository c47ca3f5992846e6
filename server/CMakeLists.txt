hone_library(hone_server
  background.cc core.cc daemon.cc program.cc siblings.cc tenancy.cc
  access/access.cc access/peer.cc access/users_file.cc
  artifacts/artifact_cache.cc artifacts/artifact_sync.cc artifacts/local_artifacts.cc
  devices/cards.cc devices/devices.cc devices/nvml_monitor.cc devices/probe.cc devices/turns.cc
  fleet/fleet.cc
  lease/lease.cc lease/leased_measurer.cc
  live/call_observer.cc live/explorations.cc live/profiles.cc live/verdict_feed.cc
  log/log.cc
  resolve/answer.cc resolve/answer_builder.cc resolve/answer_cache.cc resolve/borrowed_verdicts.cc
  resolve/check_results.cc resolve/chooser.cc resolve/daemon_tune.cc resolve/definitions.cc
  resolve/explainer.cc resolve/jobs.cc resolve/query.cc resolve/query_checker.cc resolve/resolver.cc
  resolve/tune_dispatcher.cc resolve/verdict_finder.cc
  route/route_advisor.cc
  rpc/endpoint.cc rpc/execute.cc rpc/server.cc rpc/service.cc
  schedule/flight.cc schedule/scheduler.cc
  serve/calibrator.cc serve/executor.cc serve/lane_planner.cc serve/lane_runner.cc serve/merger.cc
  serve/placement_measurer.cc serve/residents.cc
  stats/statistics.cc
  verdicts/catalog.cc verdicts/inherited_verdicts.cc verdicts/neighbourhood.cc verdicts/pin_file.cc
  verdicts/verdict_admin.cc
  web/metrics.cc web/web.cc
  worker/batches.cc worker/channel.cc worker/confinement.cc worker/device_measurer.cc worker/memory_pool.cc
  worker/module_cache.cc worker/pool.cc worker/process_pauser.cc worker/reused_blocks.cc worker/serving.cc
  worker/shared_tensors.cc worker/worker_main.cc worker/worker_measurer.cc
  USES hone_config hone_storage
  HIDES hone_compile hone_grpc hone_measure absl::synchronization CLI11::CLI11 nlohmann_json::nlohmann_json
    $<TARGET_NAME_IF_EXISTS:PkgConfig::httplib> PkgConfig::seccomp prometheus-cpp::core spdlog::spdlog
    ${GRPC_REFLECTION})
hone_embed(hone_server dashboard server/web/dashboard)
target_sources(hone_server INTERFACE $<TARGET_OBJECTS:hone_descriptors>)
add_dependencies(hone_server hone_descriptors)

hone_program(honed main.cc USES hone_families hone_server)
set_source_files_properties(program.cc PROPERTIES COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")
