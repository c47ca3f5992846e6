# hone::client is what other projects link: one archive, and <hone/hone.h>.

# That header's own includes are copied below hone/internal, and named from there. A project's folders
# can then be called base or config too.
set(public_headers ${PROJECT_BINARY_DIR}/include)
set(pending client/include/hone/hone.h)
set(copied "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST copied OR header MATCHES "\\.pb\\.h$")
    continue()
  endif()
  set(copy ${public_headers}/hone/internal/${header})
  if(NOT copied)
    set(copy ${public_headers}/hone/hone.h)
  endif()
  list(APPEND copied ${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REGEX MATCHALL "#include \"[^\"]+" includes "${text}")
  list(TRANSFORM includes REPLACE "#include \"" "")
  list(APPEND pending ${includes})
  string(REGEX REPLACE "#include \"(base|client|config|kernels|tuning)/" "#include \"hone/internal/\\1/"
    text "${text}")
  file(WRITE ${copy}.new "${text}")
  file(COPY_FILE ${copy}.new ${copy} ONLY_IF_DIFFERENT)
  file(REMOVE ${copy}.new)
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${copied})

set(parts base client config formats grpc launch proto tuning)
list(TRANSFORM parts PREPEND hone_)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
add_library(hone_public STATIC ${objects})
add_library(hone::client ALIAS hone_public)
add_dependencies(hone_public ${parts})
set_target_properties(hone_public PROPERTIES OUTPUT_NAME hone EXPORT_NAME client LINKER_LANGUAGE CXX)
target_compile_features(hone_public INTERFACE cxx_std_20)
target_include_directories(hone_public SYSTEM INTERFACE
  $<BUILD_INTERFACE:${public_headers}> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>)
target_link_libraries(hone_public
  PUBLIC absl::flat_hash_map absl::inlined_vector absl::status absl::statusor absl::strings fmt::fmt
    protobuf::libprotobuf Threads::Threads
  PRIVATE absl::time OpenSSL::Crypto PkgConfig::grpc PkgConfig::seccomp PkgConfig::xxhash
    tomlplusplus::tomlplusplus ZLIB::ZLIB ${CMAKE_DL_LIBS})
