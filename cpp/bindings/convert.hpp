// Between Python's objects and the core's. Arrays cross without a copy in both directions.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "interpreter.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::bindings {

py::array to_array(const Matrix& matrix);

// In a dict, floats are numbers, strs are words, 2-D arrays are matrices, None is an absent field,
// and any other object is something held.
py::dict to_dict(const detail::Record& record);
detail::Record to_record(const py::dict& dict);

template <class T>
py::dict dict_of(const T& value) {
  return to_dict(detail::to_record(value));
}

template <class T>
T from_dict(const py::dict& dict) {
  return detail::from_record<T>(to_record(dict));
}

// A Python object that the core holds, and may drop without the GIL.
detail::Handle handle_of(const py::object& object);
py::object object_of(const detail::Handle& handle);

// X is a contiguous 2-D array of float32 or float64, or a tuple of a sparse matrix's values, int32
// column indices, int64 row offsets, number of columns, and whether unstored cells are missing.
// It must outlive the view. With side data, it is a dict of "values", "std", "censored" and
// "covariates", of which the last three may be None.
MatrixView view_of(const py::object& X);
SideData sides_of(const py::object& X);

// Looks for Ctrl-C, and calls progress(stage, iteration, n_components, lower_bound) unless it is
// None. `progress` must outlive the callbacks, which are for use without the GIL.
Callbacks callbacks_of(const py::object& progress);

}  // namespace bayesmf::bindings
