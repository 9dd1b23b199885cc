// Leaving and entering the interpreter, in a way that lets it exit while a daemon thread is here.
//
// Before Python 3.14, a thread that asks for the GIL during the exit is ended by pthread_exit,
// which unwinds its stack. That would abort in our destructors, or have them touch Python's objects
// without the GIL. So such a thread sleeps until the process ends, as it does from 3.14 on.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>

namespace bayesmf::bindings {

namespace py = pybind11;

// `step` is a call of Python's C API that may wait for the GIL. It throws no C++ exception, so the
// stack unwinds only if the thread is being ended.
template <class Step>
void surviving_exit(const Step& step) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  step();
  guard.returned = true;
}

// Holds the GIL for its lifetime, whether or not this thread has it already.
class WithGil {
 public:
  WithGil() {
    surviving_exit([this] { before_ = PyGILState_Ensure(); });
  }
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_;
};

template <class Function>
auto without_gil(const Function& function) {
  struct Released {
    PyThreadState* const thread = PyEval_SaveThread();
    ~Released() {
      surviving_exit([this] { PyEval_RestoreThread(thread); });
    }
  } released;
  return function();
}

// Calls Python code, which gives up the GIL and asks for it again as it runs.
template <class... Arguments>
py::object call(const py::handle& function, const Arguments&... arguments) {
  const py::tuple packed = py::make_tuple(arguments...);
  PyObject* result = nullptr;
  surviving_exit([&] { result = PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace bayesmf::bindings
