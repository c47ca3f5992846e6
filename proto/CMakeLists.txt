set(CMAKE_UNITY_BUILD OFF) # The generated files define the same private names.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(messages hone/v1/problem hone/v1/verdict hone/v1/plan hone/v1/messages hone/v1/lease
  hone/v1/artifact hone/v1/definition hone/v1/fleet hone/v1/live hone/v1/route hone/worker/check hone/worker/worker)
list(TRANSFORM messages REPLACE "(.+)" "${generated}/\\1.pb.cc" OUTPUT_VARIABLE message_sources)
list(TRANSFORM messages APPEND .proto OUTPUT_VARIABLE message_protos)
add_custom_command(
  OUTPUT ${message_sources}
  COMMAND protobuf::protoc --cpp_out=${generated} ${message_protos}
  DEPENDS ${message_protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_library(hone_proto STATIC ${message_sources})
target_include_directories(hone_proto SYSTEM PUBLIC ${generated})
target_link_libraries(hone_proto PUBLIC protobuf::libprotobuf)

# The stubs are a target of their own, because gRPC's headers are slow to compile.
set(service_sources ${generated}/hone/v1/service.pb.cc ${generated}/hone/v1/service.grpc.pb.cc)
add_custom_command(
  OUTPUT ${service_sources}
  COMMAND protobuf::protoc --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} hone/v1/service.proto
  DEPENDS hone/v1/service.proto ${message_protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_library(hone_grpc STATIC ${generated}/hone/v1/service.grpc.pb.cc)
# A library that shares its process with another gRPC sets HONE_OWN_GRPC, and hides a static copy.
target_link_libraries(hone_grpc PUBLIC hone_proto
  $<IF:$<BOOL:$<TARGET_PROPERTY:HONE_OWN_GRPC>>,grpc_own,PkgConfig::grpc>)

# Reflection serves the descriptors that are linked in. No code refers to these two, so they are
# objects, which a linker never drops. gRPC's health service comes without its descriptor.
find_path(GRPC_PROTOS grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
add_custom_command(
  OUTPUT ${generated}/grpc/health/v1/health.pb.cc
  COMMAND protobuf::protoc --cpp_out=${generated} -I${GRPC_PROTOS} grpc/health/v1/health.proto)
add_library(hone_descriptors OBJECT
  ${generated}/hone/v1/service.pb.cc ${generated}/grpc/health/v1/health.pb.cc)
target_link_libraries(hone_descriptors PRIVATE hone_proto)
add_dependencies(hone_descriptors hone_grpc)
