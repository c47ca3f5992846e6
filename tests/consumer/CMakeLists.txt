# A stranger's project, for scripts/test-install.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(hone GIT_REPOSITORY ${FETCH_FROM} GIT_TAG ${FETCH_TAG})
  FetchContent_MakeAvailable(hone)
else()
  find_package(hone 0.1 REQUIRED)
endif()

foreach(example autotune execute)
  add_executable(${example} ../../examples/${example}.cc)
  target_link_libraries(${example} PRIVATE hone::client)
  install(TARGETS ${example})
endforeach()
