find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

nanobind_add_module(_native BACKEND_MODULE nanobind_backend NB_DOMAIN hone NB_SUPPRESS_WARNINGS NOMINSIZE
  native/arrays.cc native/artifacts.cc native/candidates.cc native/errors.cc native/launch.cc native/message.cc
  native/module.cc native/once.cc native/operator_call.cc native/router.cc native/view.cc native/watch.cc)
target_link_libraries(_native PRIVATE hone_client hone_formats hone_routing hone_warnings
  $<TARGET_NAME_IF_EXISTS:cuda_headers>)
target_compile_definitions(_native PRIVATE HONE_HAS_CUDA=$<BOOL:${HONE_HAS_CUDA}>)
target_link_options(_native PRIVATE
  LINKER:--no-undefined-version,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

# The build folder holds a whole package, whose Python files are links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/hone)
set_target_properties(_native PROPERTIES HONE_OWN_GRPC ON LIBRARY_OUTPUT_DIRECTORY ${package})
# Some may be of sources that are gone.
file(GLOB_RECURSE old_links ${package}/*.py ${package}/torch/source/*)
if(old_links)
  file(REMOVE ${old_links})
endif()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hone
  hone/*.py hone/*.pyi hone/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hone/${source} ${package}/${source} SYMBOLIC)
endforeach()
# The bridge to PyTorch is built against the user's copy of that, so the package has its source.
file(GLOB bridge CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/client/torch/*)
foreach(source IN LISTS bridge ITEMS client/routing/call.h client/routing/let_go.h)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/torch/source/${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${source} ${package}/torch/source/${source} SYMBOLIC)
  if(SKBUILD)
    install(FILES ${PROJECT_SOURCE_DIR}/${source} DESTINATION hone/torch/source/${folder})
  endif()
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/honed ${package}/honed SYMBOLIC)

if(SKBUILD)
  install(TARGETS _native hone honed DESTINATION hone)
  install(FILES _hone_programs.py DESTINATION .)
endif()
