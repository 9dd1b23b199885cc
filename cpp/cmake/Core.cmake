find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "This compiler has no OpenMP, so bayesmf will run on one thread.")
endif()

set(source_dir ${PROJECT_SOURCE_DIR}/cpp/src)
file(GLOB_RECURSE BAYESMF_COMMON_SOURCES CONFIGURE_DEPENDS ${source_dir}/*.cpp)
# The sources that gain from wide registers. Only these are built for each instruction set, and no
# pack of numbers may cross between them and the rest.
set(BAYESMF_KERNEL_SOURCES
    factors/descent.cpp factors/factor.cpp factors/gaussian.cpp factors/solver.cpp factors/standard_tail.cpp
    factors/fractions.cpp factors/truncated_gaussian.cpp likelihoods/cells.cpp passes/inspect.cpp likelihoods/censored.cpp passes/sweep.cpp
    passes/row_screen.cpp passes/screen.cpp online/foreground.cpp
    support/linalg.cpp kernels/tile_product.cpp
    factors/gamma_posterior.cpp passes/counts.cpp passes/count_solver.cpp passes/count_dispersions.cpp passes/count_screen.cpp
    impute/conditional.cpp impute/neighbours.cpp impute/screening.cpp impute/series.cpp impute/periods.cpp)
list(TRANSFORM BAYESMF_KERNEL_SOURCES PREPEND ${source_dir}/)
list(REMOVE_ITEM BAYESMF_COMMON_SOURCES ${BAYESMF_KERNEL_SOURCES})

# The settings of any target that compiles part of the core. Further arguments are compiler flags.
function(bayesmf_configure target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  target_compile_features(${target} PUBLIC cxx_std_17)
  # Renaming Eigen's namespace keeps our instantiations apart from those of a host program.
  target_compile_definitions(${target} PRIVATE Eigen=bayesmf_eigen EIGEN_DONT_PARALLELIZE)
  # Most sources are short, and these would take a third of their time.
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory>
    <numeric> <optional> <sstream> <string> <variant> <vector>)
  target_compile_options(${target} PRIVATE ${ARGN})
  if(NOT MSVC)
    # Neither changes a result: they let loops with a square root or a condition be vectorised.
    target_compile_options(${target} PRIVATE -fno-math-errno -fno-trapping-math)
  endif()
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> Threads::Threads)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()
