# The C++ library beyond its core: model files, installing, and the tests.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(libraries bayesmf)
set(BAYESMF_MODEL_FILE AUTO CACHE STRING "Build bayesmf::model_file: ON, OFF, or AUTO if it can be")
if(BAYESMF_MODEL_FILE)
  include(${CMAKE_CURRENT_LIST_DIR}/ModelFile.cmake)
  set(lacking "needs libzip and JsonCpp (on Debian, libzip-dev and libjsoncpp-dev)")
  if(TARGET bayesmf::zip_and_json AND BAYESMF_ZIP_INCLUDE_DIR AND BAYESMF_JSON_INCLUDE_DIR)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cpp/model_file/*.cpp)
    add_library(bayesmf_model_file ${library_type} ${sources})
    add_library(bayesmf::model_file ALIAS bayesmf_model_file)
    bayesmf_configure(bayesmf_model_file)
    target_compile_definitions(bayesmf_model_file PRIVATE BAYESMF_VERSION="${PROJECT_VERSION}")
    target_include_directories(bayesmf_model_file SYSTEM PRIVATE ${BAYESMF_ZIP_INCLUDE_DIR}
      ${BAYESMF_JSON_INCLUDE_DIR})
    target_link_libraries(bayesmf_model_file PUBLIC bayesmf PRIVATE bayesmf::zip_and_json)
    set_target_properties(bayesmf_model_file PROPERTIES EXPORT_NAME model_file
      INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
    list(APPEND libraries bayesmf_model_file)
  elseif(BAYESMF_MODEL_FILE STREQUAL AUTO)
    message(STATUS "Leaving out bayesmf::model_file, which ${lacking}")
  else()
    message(FATAL_ERROR "BAYESMF_MODEL_FILE ${lacking}")
  endif()
endif()

# Before 1.0, any minor release may change the interface.
set_target_properties(${libraries} PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} WINDOWS_EXPORT_ALL_SYMBOLS ON)

option(BAYESMF_INSTALL "Install the library, its headers and its CMake package" ${is_top_level})
if(BAYESMF_INSTALL)
  set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/bayesmf)
  configure_file(cpp/cmake/bayesmfConfig.cmake.in bayesmfConfig.cmake @ONLY)
  write_basic_package_version_file(bayesmfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
  install(TARGETS ${libraries} EXPORT bayesmfTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY cpp/include/ TYPE INCLUDE)
  install(EXPORT bayesmfTargets NAMESPACE bayesmf:: DESTINATION ${config_dir})
  install(FILES ${PROJECT_BINARY_DIR}/bayesmfConfig.cmake cpp/cmake/ModelFile.cmake
                ${PROJECT_BINARY_DIR}/bayesmfConfigVersion.cmake DESTINATION ${config_dir})
endif()

option(BAYESMF_BUILD_TESTS "Build the C++ tests, for ctest" OFF)
if(BAYESMF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
