foreach(name batch errors kernels release stream)
  add_executable(test_${name} test_${name}.cpp)
  # The library's own flags, since the width of a pack must be the same on both sides.
  bayesmf_configure(test_${name} ${BAYESMF_ARCH_FLAGS})
  target_link_libraries(test_${name} PRIVATE bayesmf::bayesmf)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
