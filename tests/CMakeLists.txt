find_package(Catch2 REQUIRED)
include(Catch)
set(catch $<IF:$<VERSION_LESS:${Catch2_VERSION},3>,Catch2::Catch2,Catch2::Catch2WithMain>)

# The operation of docs/adding-an-operation.md, which only the tests' daemon serves.
hone_library(hone_example_families USES hone_families)
hone_list_families(hone_example_families examples examples/cosface)

hone_program(faulty_honed faulty/honed.cc USES hone_example_families hone_server)
hone_embed(faulty_honed faulty tests/faulty kernels/device)
target_compile_options(faulty_honed PRIVATE -fno-sanitize=all) # Its candidates misbehave on purpose.

hone_library(hone_fuzz_targets fuzz/targets.cc USES hone_base HIDES hone_families hone_formats hone_launch)
if(HONE_SANITIZE MATCHES fuzzer)
  hone_program(hone_fuzzer fuzz/main.cc USES hone_fuzz_targets)
  target_link_options(hone_fuzzer PRIVATE -fsanitize=fuzzer)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cc unit/*.cc daemon/*.cc)
list(FILTER sources EXCLUDE REGEX sanitizer_options)
if(HONE_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS gpu/*.cc)
  # Tests copy it to a folder of their own, as both the driver and NVML.
  add_library(mock_driver MODULE mock/driver.cc mock/nvml.cc mock/stubs.cc)
  target_link_libraries(mock_driver PRIVATE cuda_headers hone_tuning hone_warnings)
  target_compile_options(mock_driver PRIVATE -fno-gnu-unique -fno-sanitize=all)
  set_target_properties(mock_driver PROPERTIES UNITY_BUILD OFF)
endif()
hone_program(hone_tests ${sources} ${cuda_sources}
  USES hone_client hone_compile hone_cost_fit hone_example_families hone_formats hone_fuzz_targets hone_measure hone_routing hone_server
       $<TARGET_NAME_IF_EXISTS:cuda_headers> ${catch})
add_dependencies(hone_tests faulty_honed)

# Those that start no other program, for running under an emulator.
file(GLOB generators support/random_*.cc)
hone_program(strategy_tests EXCLUDE_FROM_ALL ${generators} support/main.cc support/matmul.cc support/rig.cc
  unit/conv_test.cc unit/cpu_matmul_test.cc unit/knn_test.cc unit/precision_test.cc unit/rows_test.cc
  USES hone_compile hone_example_families hone_formats hone_measure ${catch})

# Tests spend their time in the libraries, and optimising them would double the build.
foreach(target hone_fuzz_targets hone_tests strategy_tests)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
set_source_files_properties(support/matmul.cc PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(support/main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

catch_discover_tests(hone_tests PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
