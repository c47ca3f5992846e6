# Which code a family's verdicts depend on, and its checksum. Paths are below ROOT.

# What builds or launches a family's candidates, which their own code does not include.
set(gpu_tools kernels/compile/nvrtc.cc kernels/launch/kernel.cc)
set(source_cpu_tools kernels/compile/submitted.cc kernels/compile/toolchain.cc)
set(source_gpu_tools ${source_cpu_tools} kernels/compile/standard_headers.cuh)
set(matmul_gpu_tools kernels/launch/cublaslt.cc)
set(conv_gpu_tools kernels/launch/cudnn.cc)

# Where the code for each kind of device begins, in a family's folder or the product engine's, and what that
# kind never runs.
set(cpu_roots family.cc reference.cc cpu*.cc cpu/*.cc)
set(cpu_never "\\.cuh?$|/gpu/")
set(gpu_roots *.cc *.cu gpu/*.cc gpu/*.cu)
set(gpu_never "/cpu[^/]*$|/cpu/")

# A file brings in those whose paths it quotes, a header its .cc file, and a family.h or main_loops.h the roots
# beside it.
function(files_used result folder kind)
  set(used "")
  set(pending ${folder}/family.h)
  while(pending)
    list(POP_FRONT pending file)
    if(file IN_LIST used OR file MATCHES "${${kind}_never}" OR NOT EXISTS ${ROOT}/${file})
      continue()
    endif()
    list(APPEND used ${file})
    file(READ ${ROOT}/${file} code)
    string(REGEX MATCHALL "\"(kernels|${folder})/[a-z0-9_/]+\\.(h|cuh)\"" quoted "${code}")
    list(TRANSFORM quoted REPLACE "\"" "")
    string(REGEX REPLACE "\\.h$" ".cc" definitions ${file})
    list(APPEND pending ${quoted} ${definitions})
    if(file MATCHES "^(.*)/(family|main_loops)\\.h$")
      list(TRANSFORM ${kind}_roots PREPEND ${ROOT}/${CMAKE_MATCH_1}/ OUTPUT_VARIABLE patterns)
      file(GLOB roots RELATIVE ${ROOT} ${patterns})
      list(APPEND pending ${roots})
    endif()
  endwhile()
  cmake_path(GET folder FILENAME family)
  list(APPEND used ${${kind}_tools} ${${family}_${kind}_tools})
  list(SORT used)
  set(${result} ${used} PARENT_SCOPE)
endfunction()

# Comments and the breaking of lines do not count. A `//` before a quote may be inside a string, and does.
function(checksum_of result)
  set(digests "")
  foreach(file IN LISTS ARGN)
    file(READ ${ROOT}/${file} code)
    string(REGEX REPLACE "\n *//[^\n]*" "" code "\n${code}\n")
    string(REGEX REPLACE "//[^\n\"]*\n" "\n" code "${code}")
    string(REGEX REPLACE "[ \n]+" " " code "${code}")
    string(SHA256 digest "${code}")
    string(APPEND digests "${file} ${digest}\n")
  endforeach()
  string(SHA256 checksum "${digests}")
  string(SUBSTRING ${checksum} 0 32 checksum)
  set(${result} ${checksum} PARENT_SCOPE)
endfunction()
