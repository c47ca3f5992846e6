add_library(hone_warnings INTERFACE)
target_compile_options(hone_warnings INTERFACE -Wall -Wextra $<$<BOOL:${HONE_WERROR}>:-Werror>)

# hone_library(name sources... [USES libraries...] [HIDES libraries...])
# A target links only what it may use, so a call across a boundary fails to link.
function(hone_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;HIDES")
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE ${arg_HIDES} hone_warnings)
endfunction()

# hone_program(name sources... USES libraries...)
function(hone_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_USES} hone_warnings)
  if(HONE_SANITIZE AND NOT HONE_SANITIZE MATCHES fuzzer)
    target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/sanitizer_options.cc)
    target_compile_definitions(${name} PRIVATE HONE_REPORTS="${PROJECT_BINARY_DIR}/reports/${name}")
  endif()
endfunction()

# hone_embed(target name folders-or-patterns... [FAMILY folder])
# Gives the target "embedded/<name>.h": the device code or web pages in the folders, and a checksum of all
# their files. A family gets one checksum for the CPU and one for GPUs, of the code that it uses there.
function(hone_embed target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" FAMILY "")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns APPEND /* REGEX "^[^*]*$")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  list(FILTER files INCLUDE REGEX "\\.(cc|h|cu|cuh|ptx|html|css|js)$")
  set(inputs ${files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake ${PROJECT_SOURCE_DIR}/cmake/checksum.cmake)
  if(arg_FAMILY)
    file(GLOB_RECURSE usable CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cc ${PROJECT_SOURCE_DIR}/kernels/*.h
      ${PROJECT_SOURCE_DIR}/kernels/*.cu ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
    list(APPEND inputs ${usable})
  endif()
  set(header ${PROJECT_BINARY_DIR}/generated/embedded/${name}.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${files}" -DFAMILY=${arg_FAMILY} -DHEADER=${header}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${inputs}
    VERBATIM)
  target_sources(${target} PRIVATE ${header})
endfunction()

# hone_family_code(target folder)
# Compiles a family's folder into the target, and embeds its device code with the shared code that it may use.
function(hone_family_code target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  target_sources(${target} PRIVATE ${sources})
  cmake_path(GET folder FILENAME name)
  hone_embed(${target} ${name} ${folder} kernels/device kernels/product kernels/compile FAMILY ${folder})
  # Each family has an embedded header of its own.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/${folder}/family.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# hone_list_families(target name folders...)
# Does that for each folder, and gives the target "listed/<name>.h". Its <name>::Register calls that of each
# folder's family.h.
function(hone_list_families target name)
  set(includes "")
  set(calls "")
  foreach(folder IN LISTS ARGN)
    hone_family_code(${target} ${folder})
    cmake_path(GET folder FILENAME family)
    string(APPEND includes "#include \"${folder}/family.h\"\n")
    string(APPEND calls "  ${family}::Register(registry);\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/listed/${name}.h CONTENT "#pragma once
${includes}namespace hone::kernels::${name} {
inline void Register(Registry& registry) {
${calls}}
}
")
endfunction()
