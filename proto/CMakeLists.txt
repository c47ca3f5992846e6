set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(messages hone/v1/problem hone/v1/verdict hone/v1/plan hone/v1/messages
             hone/worker/check hone/worker/worker)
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
add_library(hone_grpc STATIC ${service_sources})
target_link_libraries(hone_grpc PUBLIC hone_proto PkgConfig::grpc)
