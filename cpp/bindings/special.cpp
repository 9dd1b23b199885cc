// The special functions over a table of arguments, with a row for each argument and a column for
// each evaluation. Results come back the same way; `bayesmf.special` does the broadcasting.
#include "bayesmf/special.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <tuple>

#include "../src/special/gamma.hpp"
#include "interpreter.hpp"

namespace bayesmf::bindings {
namespace {

using Table = py::array_t<double, py::array::c_style | py::array::forcecast>;

template <std::size_t kArguments, typename Function>
void bind_over_columns(py::module_& module, const char* name, Function function) {
  module.def(name, [function](const Table& arguments) {
    using Column = std::array<double, kArguments>;
    constexpr std::size_t kResults = std::tuple_size_v<decltype(std::apply(function, Column{}))>;
    if (arguments.ndim() != 2 || arguments.shape(0) != py::ssize_t{kArguments}) {
      throw std::invalid_argument("the table must have one row for each argument");
    }
    const auto count = static_cast<std::size_t>(arguments.shape(1));
    Table results({kResults, count});
    const double* input = arguments.data();
    double* output = results.mutable_data();
    without_gil([&] {
      for (std::size_t j = 0; j < count; ++j) {
        Column column;
        for (std::size_t i = 0; i < kArguments; ++i) column[i] = input[i * count + j];
        const auto values = std::apply(function, column);
        for (std::size_t i = 0; i < kResults; ++i) output[i * count + j] = values[i];
      }
    });
    return results;
  });
}

}  // namespace

void bind_special(py::module_& module) {
  bind_over_columns<3>(module, "jplus_moments", [](double A, double B, double C) {
    const JplusMoments result = jplus_moments(A, B, C);
    return std::array{result.log_normalizer, result.mean, result.second_moment, result.mean_log};
  });
  bind_over_columns<3>(module, "gig_moments", [](double order, double a, double b) {
    const GigMoments result = gig_moments(order, a, b);
    return std::array{result.log_normalizer, result.mean, result.mean_inverse, result.mean_log};
  });
  bind_over_columns<2>(module, "truncated_normal_moments", [](double mean, double precision) {
    const TruncatedNormalMoments result = truncated_normal_moments(mean, precision);
    return std::array{result.mean, result.variance};
  });
  bind_over_columns<1>(module, "log_gamma_and_digamma", [](double x) {
    return std::array{detail::log_gamma(x), detail::digamma(x)};
  });
}

}  // namespace bayesmf::bindings
