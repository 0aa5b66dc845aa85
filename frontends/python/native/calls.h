// How the module calls dts.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <memory>

#include "dts/error.h"

namespace dts::python {

namespace py = pybind11;

[[noreturn]] inline void refuse(std::string why, Errc code = Errc::kInvalidArgument) {
  throw Exception({code, std::move(why)});
}

// Python ends a daemon thread that takes the GIL during shutdown by unwinding its stack, so the GIL
// must not be taken in a destructor.
template <typename Call>
auto without_gil(Call call) {
  std::optional<decltype(call())> result;
  std::exception_ptr failure;
  PyThreadState* const thread = PyEval_SaveThread();
  try {
    result.emplace(call());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (failure) std::rethrow_exception(failure);
  return std::move(*result);
}

inline std::chrono::nanoseconds from_seconds(double seconds) {
  return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

// For a call that loses nothing by timing out, and is then repeated.
template <typename T>
std::optional<T> unless_timed_out(Result<T> result) {
  if (result.code() == Errc::kTimedOut) return std::nullopt;
  return std::move(result).value();
}

}  // namespace dts::python
