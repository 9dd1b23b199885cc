# The installable C++ library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/bayesmf)
configure_file(cpp/cmake/bayesmfConfig.cmake.in bayesmfConfig.cmake @ONLY)
write_basic_package_version_file(bayesmfConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS bayesmf EXPORT bayesmfTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY cpp/include/ TYPE INCLUDE)
install(EXPORT bayesmfTargets NAMESPACE bayesmf:: DESTINATION ${config_dir})
install(FILES ${PROJECT_BINARY_DIR}/bayesmfConfig.cmake
              ${PROJECT_BINARY_DIR}/bayesmfConfigVersion.cmake DESTINATION ${config_dir})

option(BAYESMF_BUILD_TESTS "Build the C++ tests, for ctest" OFF)
if(BAYESMF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
