# Writes HEADER from FILES, which are named by their paths below ROOT. See hone_embed.
set(digests "")
set(entries "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${file})
  file(SHA256 ${file} digest)
  string(APPEND digests "${name} ${digest}\n")
  if(NOT name MATCHES "\\.cc$")
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endif()
endforeach()
string(SHA256 checksum "${digests}")
string(SUBSTRING ${checksum} 0 32 checksum)

file(WRITE ${HEADER} "#pragma once
#include <map>
#include <string>
namespace hone::embedded {
constexpr const char* kChecksum = \"${checksum}\";
static std::map<std::string, std::string> Sources() { return {\n${entries}}; }
}
")
