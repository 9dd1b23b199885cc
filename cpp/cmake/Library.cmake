# The installable C++ library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(BAYESMF_ARCH_FLAGS "" CACHE STRING "Compiler flags for the processor, such as -march=native")
option(BAYESMF_SANITIZE "Check addresses, undefined behaviour and bounds, at a large cost" OFF)
# Flags may be parted by spaces, or by semicolons as in a CMake list.
string(REPLACE ";" " " library_flags "${BAYESMF_ARCH_FLAGS}")
set(library_flags "SHELL:${library_flags}")

add_library(bayesmf STATIC ${BAYESMF_COMMON_SOURCES} ${BAYESMF_KERNEL_SOURCES})
if(BAYESMF_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  list(APPEND library_flags ${sanitizers} -Og -g1 -fno-omit-frame-pointer -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  # Optimising checked code takes long, and pays only in the kernels.
  set_source_files_properties(${BAYESMF_KERNEL_SOURCES} PROPERTIES COMPILE_OPTIONS -O1)
  target_compile_definitions(bayesmf PUBLIC BAYESMF_CHECK_BOUNDS)
  target_link_options(bayesmf PUBLIC ${sanitizers})
endif()
bayesmf_configure(bayesmf ${library_flags})
add_library(bayesmf::bayesmf ALIAS bayesmf)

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
