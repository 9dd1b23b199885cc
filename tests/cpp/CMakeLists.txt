find_package(doctest 2.4.9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS test_*.cpp)
add_executable(bayesmf_tests main.cpp ${sources})
# The library's own flags, since the width of a pack must be the same on both sides.
bayesmf_configure(bayesmf_tests ${library_flags})
target_link_libraries(bayesmf_tests PRIVATE bayesmf::bayesmf doctest::doctest)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME ${name} COMMAND bayesmf_tests --source-file=*${name}.cpp)
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
