#include "support/parallel.hpp"

#include <algorithm>
#include <exception>
#include <mutex>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef _LIBGOMP_OMP_LOCK_DEFINED
#include <pthread.h>
#endif
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace bayesmf::detail {
namespace {

// A forked child inherits libgomp's record of its thread pool but not the threads, and would hang.
[[maybe_unused]] void release_threads_before_fork() {
#if defined(_LIBGOMP_OMP_LOCK_DEFINED) && !defined(_WIN32)
  [[maybe_unused]] static const int once =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

// Dying factors and far components decay through the subnormal numbers, which are slow on x86.
struct FlushSubnormals {
#ifdef __SSE2__
  FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
  const unsigned saved = _mm_getcsr();
#endif
};

void run_member(const Team& team, const std::function<void(const Team&)>& body) {
  [[maybe_unused]] const FlushSubnormals flush;
  body(team);
}

}  // namespace

void Team::barrier() const {
#ifdef _OPENMP
  if (size > 1) {
#pragma omp barrier
  }
#endif
}

Range Team::share(Index n, Index grain) const {
  const Index pieces = divide_up(n, grain);
  return {std::min(n, pieces * rank / size * grain),
          std::min(n, pieces * (rank + 1) / size * grain)};
}

void run_team([[maybe_unused]] int threads, const std::function<void(const Team&)>& body) {
#ifdef _OPENMP
  if (threads > 1) {
    release_threads_before_fork();
    std::exception_ptr failure;
    std::mutex mutex;
#pragma omp parallel num_threads(threads)
    try {
      run_member({omp_get_thread_num(), omp_get_num_threads()}, body);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex);
      if (!failure) failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  run_member({}, body);
}

int available_threads([[maybe_unused]] int requested) {
#ifdef _OPENMP
  return requested > 0 ? requested : omp_get_max_threads();
#else
  return 1;
#endif
}

int threads_for(int threads, double work) {
  constexpr double kWorkForOneThread = 8e6;
  return static_cast<int>(std::clamp(work / kWorkForOneThread, 1.0, static_cast<double>(threads)));
}

}  // namespace bayesmf::detail
