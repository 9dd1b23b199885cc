# The installable C++ library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(BAYESMF_ARCH_FLAGS "" CACHE STRING "Compiler flags for the processor, such as -march=native")
add_library(bayesmf STATIC ${BAYESMF_COMMON_SOURCES} ${BAYESMF_KERNEL_SOURCES})
bayesmf_configure(bayesmf ${BAYESMF_ARCH_FLAGS})
add_library(bayesmf::bayesmf ALIAS bayesmf)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/bayesmf)
configure_file(cpp/cmake/bayesmfConfig.cmake.in bayesmfConfig.cmake @ONLY)
write_basic_package_version_file(bayesmfConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS bayesmf EXPORT bayesmfTargets)
install(DIRECTORY cpp/include/ TYPE INCLUDE)
install(EXPORT bayesmfTargets NAMESPACE bayesmf:: DESTINATION ${config_dir})
install(FILES ${PROJECT_BINARY_DIR}/bayesmfConfig.cmake
              ${PROJECT_BINARY_DIR}/bayesmfConfigVersion.cmake DESTINATION ${config_dir})

option(BAYESMF_BUILD_TESTS "Build the C++ tests, for ctest" OFF)
if(BAYESMF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
