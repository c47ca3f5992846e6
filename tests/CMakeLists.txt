find_package(Catch2 REQUIRED)
include(Catch)

hone_program(faulty_honed faulty/honed.cc USES hone_families hone_server)
hone_embed(faulty_honed faulty tests/faulty kernels/device)

file(GLOB sources CONFIGURE_DEPENDS support/*.cc unit/*.cc daemon/*.cc)
if(HONE_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS gpu/*.cc)
endif()
hone_program(hone_tests ${sources} ${cuda_sources}
  USES hone_client hone_compile hone_families hone_formats hone_measure hone_server
       $<TARGET_NAME_IF_EXISTS:cuda_headers>
       $<IF:$<VERSION_LESS:${Catch2_VERSION},3>,Catch2::Catch2,Catch2::Catch2WithMain>)
add_dependencies(hone_tests faulty_honed)

# Tests spend their time in the libraries, and optimising them would double the build.
target_compile_options(hone_tests PRIVATE -O0)
set_source_files_properties(support/matmul.cc PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(support/main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

catch_discover_tests(hone_tests PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
