find_package(doctest 2.4.9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS test_*.cpp)
add_executable(bayesmf_tests main.cpp ${sources})
# The tests of single kernels see those of the narrowest set.
bayesmf_configure_kernels(bayesmf_tests ${narrowest_set})
target_link_libraries(bayesmf_tests PRIVATE bayesmf::bayesmf doctest::doctest)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME ${name} COMMAND bayesmf_tests --source-file=*${name}.cpp)
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
