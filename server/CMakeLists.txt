hone_library(hone_server
  background.cc core.cc daemon.cc program.cc siblings.cc tenancy.cc
  access/access.cc access/peer.cc access/users_file.cc
  artifacts/artifact_sync.cc artifacts/artifact_cache.cc artifacts/local_artifacts.cc
  devices/cards.cc devices/devices.cc devices/nvml_monitor.cc devices/probe.cc devices/turns.cc
  verdicts/verdict_admin.cc fleet/fleet.cc verdicts/pin_file.cc
  lease/lease.cc lease/leased_measurer.cc
  live/call_observer.cc live/verdict_feed.cc live/explorations.cc live/profiles.cc
  log/log.cc web/metrics.cc stats/statistics.cc web/web.cc
  resolve/answer.cc resolve/borrow.cc verdicts/catalog.cc resolve/choose.cc resolve/definitions.cc
  resolve/explain.cc resolve/jobs.cc resolve/check_results.cc resolve/query_checker.cc resolve/resolver.cc
  verdicts/inherited_verdicts.cc resolve/retune.cc resolve/daemon_tune.cc
  route/route_advisor.cc
  rpc/endpoint.cc rpc/execute.cc rpc/server.cc rpc/service.cc
  schedule/flight.cc schedule/scheduler.cc
  serve/adaptive.cc serve/lane_runner.cc serve/executor.cc serve/lane_planner.cc serve/merger.cc
  serve/placement_measurer.cc serve/residents.cc
  worker/batches.cc worker/process_pauser.cc worker/channel.cc worker/confinement.cc worker/device_measurer.cc
  worker/memory_pool.cc worker/module_cache.cc worker/pool.cc worker/serving.cc worker/shared_tensors.cc
  worker/worker_main.cc worker/worker_measurer.cc
  USES hone_config hone_storage
  HIDES hone_compile hone_grpc hone_measure absl::synchronization CLI11::CLI11 nlohmann_json::nlohmann_json
    $<TARGET_NAME_IF_EXISTS:PkgConfig::httplib> PkgConfig::seccomp prometheus-cpp::core spdlog::spdlog
    ${GRPC_REFLECTION})
hone_embed(hone_server dashboard server/web/dashboard)
target_sources(hone_server INTERFACE $<TARGET_OBJECTS:hone_descriptors>)
add_dependencies(hone_server hone_descriptors)

hone_program(honed main.cc USES hone_families hone_server)
set_source_files_properties(program.cc PROPERTIES COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")
