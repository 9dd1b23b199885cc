find_package(doctest 2.4.9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS test_*.cpp)
set(library bayesmf::model_file)
if(NOT TARGET ${library})
  set(library bayesmf::bayesmf)
  list(FILTER sources EXCLUDE REGEX test_model_file)
else()
  add_executable(exchange exchange.cpp)  # for compare_with_python.py
  target_link_libraries(exchange PRIVATE ${library})
endif()
add_executable(bayesmf_tests main.cpp ${sources})
# The tests of single kernels see those of the narrowest set.
bayesmf_configure_kernels(bayesmf_tests ${narrowest_set})
set_target_properties(bayesmf_tests PROPERTIES UNITY_BUILD OFF)  # they use whole namespaces
if(BAYESMF_SANITIZE)
  target_compile_options(bayesmf_tests PRIVATE -O0)
endif()
target_link_libraries(bayesmf_tests PRIVATE ${library} doctest::doctest)

function(add_cases name)
  add_test(NAME ${name} COMMAND bayesmf_tests ${ARGN})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

# The fuzz takes longest, so it comes first, and in parts that run side by side.
foreach(part even odd)
  add_cases(test_fuzz_${part} --source-file=*test_fuzz.cpp --test-case=*${part}*)
endforeach()
list(FILTER sources EXCLUDE REGEX test_fuzz)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_cases(${name} --source-file=*${name}.cpp)
endforeach()
