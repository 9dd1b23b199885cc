# Eigen comes from the system, from the cmeel-eigen wheel (whose site-packages is on
# CMAKE_PREFIX_PATH in a pip build), or from its release archive. No version is asked of
# find_package, because Eigen 5 would refuse a request for 3.4.
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 CONFIG QUIET PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
  if(Eigen3_FOUND AND Eigen3_VERSION VERSION_LESS 3.4)
    message(FATAL_ERROR "bayesmf needs Eigen 3.4 or newer, but ${Eigen3_DIR} has ${Eigen3_VERSION}")
  endif()
endif()

if(NOT TARGET Eigen3::Eigen)
  set(BAYESMF_EIGEN_URL "https://gitlab.com/libeigen/eigen/-/archive/3.4.1/eigen-3.4.1.tar.gz"
      CACHE STRING "Where to get Eigen's source if it is not installed")
  include(FetchContent)
  # Naming a subdirectory that does not exist unpacks Eigen without configuring it.
  FetchContent_Declare(eigen URL ${BAYESMF_EIGEN_URL} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${eigen_SOURCE_DIR})
endif()
