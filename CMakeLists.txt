cmake_minimum_required(VERSION 3.20...4.0)
project(bayesmf VERSION 0.3.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cpp/cmake/Eigen.cmake)
include(cpp/cmake/Core.cmake)

if(SKBUILD)
  include(cpp/cmake/Python.cmake)
else()
  include(cpp/cmake/Library.cmake)
endif()
