# Writes HEADER from FILES, which are named by their paths below ROOT, and for any FAMILY. See hone_embed.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/checksum.cmake)

set(names "")
set(entries "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${file})
  list(APPEND names ${name})
  if(NOT name MATCHES "\\.cc$")
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endif()
endforeach()

set(for_gpus "")
if(FAMILY)
  files_used(names ${FAMILY} gpu)
  checksum_of(checksum ${names})
  set(for_gpus "constexpr const char* kGpuChecksum = \"${checksum}\";\n")
  files_used(names ${FAMILY} cpu)
endif()
checksum_of(checksum ${names})

file(WRITE ${HEADER}.new "#pragma once
#include <map>
#include <string>
namespace hone::embedded {
constexpr const char* kChecksum = \"${checksum}\";
${for_gpus}static std::map<std::string, std::string> Sources() { return {\n${entries}}; }
}
")
file(COPY_FILE ${HEADER}.new ${HEADER} ONLY_IF_DIFFERENT)
file(REMOVE ${HEADER}.new)
