cmake_minimum_required(VERSION 3.20...4.0)
project(factorize LANGUAGES CXX)

find_package(bayesmf 0.1 REQUIRED)
add_executable(factorize factorize.cpp)
target_link_libraries(factorize PRIVATE bayesmf::bayesmf)
