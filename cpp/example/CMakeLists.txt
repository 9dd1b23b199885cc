cmake_minimum_required(VERSION 3.20...4.0)
project(example LANGUAGES CXX)

if(BAYESMF_SOURCE)  # build it along with this project
  include(FetchContent)
  FetchContent_Declare(bayesmf SOURCE_DIR ${BAYESMF_SOURCE})  # or GIT_REPOSITORY, or URL
  FetchContent_MakeAvailable(bayesmf)
else()
  find_package(bayesmf 0.3 REQUIRED)
endif()

add_executable(factorize factorize.cpp)
target_link_libraries(factorize PRIVATE bayesmf::bayesmf)

if(TARGET bayesmf::model_file)
  add_executable(score score.cpp)
  target_link_libraries(score PRIVATE bayesmf::model_file)
endif()
