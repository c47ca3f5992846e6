include(GNUInstallDirs)

# A client looks for the daemon beside itself, so a project that fetches Hone installs these too.
install(TARGETS hone honed)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/hone)
install(TARGETS hone_public EXPORT hone-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT hone-targets NAMESPACE hone:: DESTINATION ${package})
write_basic_package_version_file(hone-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/hone-config.cmake ${PROJECT_BINARY_DIR}/hone-config-version.cmake DESTINATION ${package})
install(DIRECTORY ${public_headers}/hone TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/hone TYPE INCLUDE
  FILES_MATCHING PATTERN *.pb.h PATTERN service.* EXCLUDE PATTERN worker.* EXCLUDE)
install(DIRECTORY proto/hone/v1 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/hone)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES README.md TYPE DOC)
install(FILES docker/honed.service DESTINATION lib/systemd/system)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Hone's developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For linking hone::client, and for a fleet.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libabsl-dev, libfmt-dev, libgrpc++-dev, libprotobuf-dev, libseccomp-dev, \
libssl-dev, libtomlplusplus-dev, libxxhash-dev, pkg-config, zlib1g-dev, libpq5")
include(CPack)
