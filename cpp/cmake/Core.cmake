# The target `bayesmf`: the core, for the Python module and for C++ programs alike.
find_package(Threads REQUIRED)
option(BAYESMF_OPENMP "Take threads from OpenMP if the compiler has it, and not from std::thread" ON)
if(BAYESMF_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(NOT OpenMP_CXX_FOUND)
  set(BAYESMF_OPENMP OFF)
endif()

# The sources that gain from wide registers, and are built for each instruction set. See
# src/support/kernel.hpp.
set(kernel_sources
    factors/covariances.cpp
    factors/descent.cpp
    factors/fractions.cpp
    factors/gamma_posterior.cpp
    factors/gaussian.cpp
    factors/solver.cpp
    factors/standard_tail.cpp
    factors/truncated_gaussian.cpp
    impute/conditional.cpp
    impute/distances.cpp
    kernels/tile_product.cpp
    likelihoods/cells.cpp
    likelihoods/censored.cpp
    online/foreground.cpp
    passes/count_dispersions.cpp
    passes/count_screen.cpp
    passes/count_solver.cpp
    passes/counts.cpp
    passes/inspect.cpp
    passes/row_screen.cpp
    passes/screen.cpp
    passes/sweep.cpp
    support/linalg_kernels.cpp
)
set(source_dir ${PROJECT_SOURCE_DIR}/cpp/src)
list(TRANSFORM kernel_sources PREPEND ${source_dir}/)
file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS ${source_dir}/*.cpp)
list(REMOVE_ITEM common_sources ${kernel_sources})

set(BAYESMF_INSTRUCTION_SETS baseline avx2 avx512 CACHE STRING "The kernels to build for x86-64")
set(BAYESMF_ARCH_FLAGS "" CACHE STRING "Compiler flags for the processor, for all of the code")
option(BAYESMF_SANITIZE "Check addresses, undefined behaviour and bounds, at a large cost" OFF)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) || !(defined(__GNUC__) || defined(__clang__))
  #error
  #endif
  int main() {}" BAYESMF_HAS_WIDE_KERNELS)
if(NOT BAYESMF_HAS_WIDE_KERNELS)
  set(BAYESMF_INSTRUCTION_SETS baseline)
endif()
set(instruction_sets "")
set(definitions EIGEN_DONT_PARALLELIZE)
foreach(name baseline avx2 avx512)
  string(TOUPPER BAYESMF_BUILDS_${name} is_built)
  if(name IN_LIST BAYESMF_INSTRUCTION_SETS)
    list(APPEND instruction_sets ${name})
    list(APPEND definitions ${is_built}=1)
  else()
    list(APPEND definitions ${is_built}=0)
  endif()
endforeach()
set(unknown_sets ${BAYESMF_INSTRUCTION_SETS})
list(REMOVE_ITEM unknown_sets baseline avx2 avx512)
if(unknown_sets OR NOT instruction_sets)
  message(FATAL_ERROR "BAYESMF_INSTRUCTION_SETS must list some of baseline, avx2 and avx512")
endif()

# Flags may be parted by spaces, or by semicolons as in a CMake list.
string(REPLACE ";" " " flags "SHELL:${BAYESMF_ARCH_FLAGS}")
# Neither changes a result: they let loops with a square root or a condition be vectorised.
set(vectorising -fno-math-errno -fno-trapping-math)
if(NOT MSVC)
  if(NOT is_top_level)  # a project's own flags must neither lose us NaN nor leave us unoptimised
    list(APPEND flags -fno-fast-math $<$<CONFIG:>:-O3> $<$<CONFIG:>:-DNDEBUG>)
  endif()
  if(library_type STREQUAL SHARED AND NOT APPLE AND NOT WIN32)
    list(APPEND flags -fno-semantic-interposition)  # so that exported functions can be inlined
  endif()
  list(APPEND flags ${vectorising})
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  list(TRANSFORM vectorising PREPEND /clang:)
  list(APPEND flags ${vectorising} $<$<CONFIG:Release>:/clang:-O3> /bigobj)
else()
  list(APPEND flags /bigobj /utf-8 /permissive- /Zc:preprocessor /wd4068)  # 4068: GCC's pragmas
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)  # a record compares numbers with the limits of 64 bits
  list(APPEND flags -Wno-implicit-const-int-float-conversion)
endif()
if(WIN32)
  list(APPEND definitions NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND BAYESMF_HAS_WIDE_KERNELS)
  # GCC does not align Windows' stack for the wide registers that it keeps there.
  list(APPEND flags -Wa,-muse-unaligned-vector-move)
endif()
if(BAYESMF_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  list(APPEND flags ${sanitizers} -Og -g1 -fno-omit-frame-pointer -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  list(APPEND definitions BAYESMF_CHECK_BOUNDS)
endif()

# The settings of any target that sees the inside of the core.
function(bayesmf_configure target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
    PRIVATE ${source_dir})
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_compile_definitions(${target} PRIVATE ${definitions})
  target_compile_options(${target} PRIVATE ${flags})
  bayesmf_group_sources(${target})
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory>
    <numeric> <optional> <sstream> <string> <variant> <vector>)
endfunction()

# The further settings of one that holds kernels.
function(bayesmf_configure_kernels target set)
  bayesmf_configure(${target})
  # Eigen's new name also keeps our instantiations apart from those of a host program.
  target_compile_definitions(${target} PRIVATE BAYESMF_SET=${set} BAYESMF_SET_${set}
    Eigen=bayesmf_eigen_${set})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen)
  if(BAYESMF_HAS_WIDE_KERNELS AND NOT MSVC)
    target_precompile_headers(${target} PRIVATE <immintrin.h>)
  endif()
endfunction()

add_library(bayesmf ${library_type} ${common_sources})
add_library(bayesmf::bayesmf ALIAS bayesmf)
bayesmf_configure(bayesmf)
target_link_libraries(bayesmf PRIVATE Threads::Threads)
if(BAYESMF_OPENMP)
  target_link_libraries(bayesmf PRIVATE OpenMP::OpenMP_CXX)
endif()
if(BAYESMF_SANITIZE)
  target_compile_definitions(bayesmf INTERFACE BAYESMF_CHECK_BOUNDS)
  target_link_options(bayesmf PUBLIC ${sanitizers})
endif()

foreach(name IN LISTS instruction_sets)
  add_library(bayesmf_${name} OBJECT ${kernel_sources})
  bayesmf_configure_kernels(bayesmf_${name} ${name})
  if(BAYESMF_SANITIZE)  # optimising checked code takes long, and pays only in the kernels
    target_compile_options(bayesmf_${name} PRIVATE -O1)
  endif()
  target_sources(bayesmf PRIVATE $<TARGET_OBJECTS:bayesmf_${name}>)
endforeach()
list(GET instruction_sets 0 narrowest_set)
target_compile_definitions(bayesmf_${narrowest_set} PRIVATE BAYESMF_NARROWEST_SET)
