# The extension module.
if(CMAKE_CROSSCOMPILING AND NOT Python_EXECUTABLE)
  find_package(Python REQUIRED COMPONENTS Development.Module)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
set(PYBIND11_NOPYTHON ON)  # we take only its headers
find_package(pybind11 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cpp/bindings/*.cpp)
python_add_library(_core MODULE WITH_SOABI ${binding_sources})
bayesmf_configure(_core)
if(NOT MSVC)  # the bindings do no arithmetic, and are slow to optimise
  target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-O1>)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # as the std::call_once of its libstdc++ has it
  target_compile_options(_core PRIVATE -femulated-tls)
endif()
target_link_libraries(_core PRIVATE bayesmf pybind11::headers)
install(TARGETS _core LIBRARY DESTINATION bayesmf/_native)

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
