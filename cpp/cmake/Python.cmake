# One extension module for each instruction set. In a single module the linker would merge the
# builds' inline functions, and an older processor would crash on a newer one's.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(BAYESMF_INSTRUCTION_SETS baseline avx2 avx512 CACHE STRING "Builds besides baseline are optional")
if(MSVC OR APPLE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(BAYESMF_INSTRUCTION_SETS baseline)
endif()
set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512cd)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cpp/bindings/*.cpp)
add_library(common OBJECT ${BAYESMF_COMMON_SOURCES} ${binding_sources})
bayesmf_configure(common)
target_link_libraries(common PRIVATE pybind11::headers Python::Module)

foreach(name IN LISTS BAYESMF_INSTRUCTION_SETS)
  python_add_library(${name} MODULE WITH_SOABI ${BAYESMF_KERNEL_SOURCES} $<TARGET_OBJECTS:common>)
  bayesmf_configure(${name} ${flags_${name}})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${name})
  install(TARGETS ${name} LIBRARY DESTINATION bayesmf/_native/${name})
endforeach()

# A digest of all that went into the package, by which .ci/test knows one that is up to date.
file(GLOB_RECURSE inputs RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/cpp/* ${PROJECT_SOURCE_DIR}/python/*)
list(FILTER inputs EXCLUDE REGEX "/__pycache__/")
list(APPEND inputs CMakeLists.txt pyproject.toml)
list(SORT inputs)
set(sums "")
foreach(input IN LISTS inputs)
  file(SHA256 ${PROJECT_SOURCE_DIR}/${input} sum)
  string(APPEND sums "${sum}  ${input}\n")
endforeach()
string(SHA256 digest "${sums}")
file(WRITE ${PROJECT_BINARY_DIR}/source-digest.txt ${digest})
install(FILES ${PROJECT_BINARY_DIR}/source-digest.txt DESTINATION bayesmf/_native)
