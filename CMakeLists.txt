cmake_minimum_required(VERSION 3.25)
project(hone VERSION 0.1.0 DESCRIPTION "A kernel-tuning daemon" LANGUAGES C CXX)

option(HONE_CUDA "Build GPU support if the CUDA Toolkit's headers are found" ON)
option(HONE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HONE_PYTHON "Build the Python package; needs nanobind" OFF)
option(HONE_WERROR "Treat warnings as errors" OFF)
# Most of a file's compile time goes on the libraries' headers.
option(HONE_UNITY "Compile several files at a time" ON)
set(HONE_SANITIZE "" CACHE STRING "What follows -fsanitize=, if anything")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD ${HONE_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# With no build type, the CPU's kernels would be tuned unoptimised.
add_compile_options(-ffunction-sections -fdata-sections $<$<CONFIG:>:-O2>)
add_link_options(LINKER:--gc-sections)
if(HONE_SANITIZE)
  add_compile_options(-fsanitize=${HONE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${HONE_SANITIZE})
  if(HONE_SANITIZE STREQUAL "address,undefined")
    # UBSan's messages would be 150 MB of globals, which is more than a rehearsal can watch.
    add_compile_options(-fsanitize-undefined-trap-on-error)
  endif()
  if(HONE_SANITIZE STREQUAL thread) # With this macro, Protobuf's maps differ from its library's.
    add_compile_options(-U__SANITIZE_THREAD__)
  endif()
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(base)
add_subdirectory(tuning)
add_subdirectory(kernels)
add_subdirectory(storage)
add_subdirectory(config)
add_subdirectory(server)
add_subdirectory(client)

include(cmake/public_library.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(HONE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  hone_program(execute_example examples/execute.cc USES hone::client)
  hone_program(autotune_example examples/autotune.cc USES hone::client)
  hone_program(cpu_bench bench/cpu.cc
    USES hone_client hone_families nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  hone_program(proxy_bench EXCLUDE_FROM_ALL bench/proxy.cc
    USES hone_client hone_families hone_measure nlohmann_json::nlohmann_json)
  hone_program(crowd_bench bench/crowd.cc
    USES hone_client hone_families hone_grpc hone_storage absl::synchronization nlohmann_json::nlohmann_json)
  hone_library(hone_cost_fit bench/cost_fit.cc USES hone_families HIDES Eigen3::Eigen)
  hone_program(fit_costs bench/fit_costs.cc USES hone_cost_fit)
  hone_program(fill_store bench/fill_store.cc USES hone_client hone_families hone_storage)
  hone_program(lookup_bench bench/lookup.cc
    USES hone_client hone_families hone_measure hone_storage nlohmann_json::nlohmann_json
         $<TARGET_NAME_IF_EXISTS:cuda_headers>)
  target_compile_definitions(lookup_bench PRIVATE HONE_HAS_CUDA=$<BOOL:${HONE_HAS_CUDA}>)
endif()
