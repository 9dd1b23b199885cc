// Where the compiler has OpenMP, that makes the threads, and says how many there are and where they
// run. Elsewhere they are std::threads. Either way we implement the waiting ourselves. OpenMP's
// runtimes spin for milliseconds at barriers and between parallel regions, which takes the core
// from the very thread that is waited for when processes share cores, and a library cannot turn
// that off. So the workers stay in one long region, where they yield and then sleep.
#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "bayesmf/machine.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif
#if defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define BAYESMF_X86
#include <xmmintrin.h>
#endif

namespace bayesmf::detail {
namespace {

using Body = std::function<void(const Team&)>;

// Factors and noise components that are vanishing pass through the subnormal numbers, which are
// slow on x86.
struct FlushSubnormals {
#ifdef BAYESMF_X86
  FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
  const unsigned saved = _mm_getcsr();
#endif
};

void run_member(const Team& team, const Body& body) {
  [[maybe_unused]] const FlushSubnormals flush;
  body(team);
}

}  // namespace

// A count that threads can wait to see change.
class alignas(64) Signal {
 public:
  unsigned count() const { return count_.load(std::memory_order_acquire); }

  void raise() {
    const std::lock_guard<std::mutex> lock(mutex_);
    count_.fetch_add(1, std::memory_order_release);
    raised_.notify_all();
  }

  void wait_past(unsigned seen) {
    // A few times what it costs to wake a sleeper. A yield returns at once on a free core, and
    // hands a shared one over.
    constexpr std::chrono::microseconds kAwake(200);
    const auto deadline = std::chrono::steady_clock::now() + kAwake;
    while (count() == seen && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    if (count() != seen) return;
    std::unique_lock<std::mutex> lock(mutex_);
    raised_.wait(lock, [&] { return count() != seen; });
  }

 private:
  std::atomic<unsigned> count_{0};
  std::mutex mutex_;
  std::condition_variable raised_;
};

class Barrier {
 public:
  void wait(int size) {
    const unsigned round = opened_.count();
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 < size)
      return opened_.wait_past(round);
    arrived_.store(0, std::memory_order_relaxed);
    opened_.raise();
  }

 private:
  std::atomic<int> arrived_{0};
  Signal opened_;
};

namespace {

thread_local bool in_team = false;

// The workers of one calling thread. The caller is rank 0 of each team.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(int threads) : starts_(threads) {}

#ifdef _OPENMP
  // A sleeping host thread takes the caller's place as rank 0 of the OpenMP region, so that the
  // caller is free between teams.
  void start() {
    threads_.emplace_back([this, alive = shared_from_this()] { host(); });
    ready_.wait_past(0);
  }
#else
  void start() try {
    for (; granted_ < requested(); ++granted_)
      threads_.emplace_back([pool = shared_from_this(), rank = granted_] { pool->serve(rank); });
  } catch (const std::system_error&) {
    // The system grants no more threads, and those that it did will do.
  }
#endif

  void stop() {
    for (Signal& start : starts_) start.raise();
#ifdef _WIN32
    // A thread that is ending would deadlock if it waited for another's end.
    for (std::thread& thread : threads_) thread.detach();
#else
    for (std::thread& thread : threads_) thread.join();
#endif
  }

  int requested() const { return static_cast<int>(starts_.size()); }

  void run(int threads, const Body& body) {
    body_ = &body;
    size_ = std::min(threads, granted_);
    for (int rank = 1; rank < size_; ++rank) starts_[rank].raise();
    take_part(0);
    body_ = nullptr;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
#ifdef _OPENMP
  void host() {
#pragma omp parallel num_threads(requested())
    {
      const int rank = omp_get_thread_num();
      if (rank == 0) {
        granted_ = omp_get_num_threads();
        ready_.raise();
      }
      serve(rank);
    }
  }
  Signal ready_;
#endif

  void serve(int rank) {
    for (unsigned seen = 0; starts_[rank].wait_past(seen), body_; ++seen) take_part(rank);
  }

  void take_part(int rank) {
    const Team team{rank, size_, &barrier_};
    in_team = true;
    try {
      run_member(team, *body_);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    in_team = false;
    team.barrier();
  }

  const Body* body_ = nullptr;  // a worker that is started without one leaves
  int size_ = 1, granted_ = 1;
  std::exception_ptr failure_;
  std::mutex mutex_;
  Barrier barrier_;
  std::vector<Signal> starts_;
  std::vector<std::thread> threads_;
};

// A calling thread's hold on its pool, which ends with it.
struct Owner {
  ~Owner() {
    if (pool) pool->stop();
  }
  std::shared_ptr<Pool> pool;
};

#ifdef _WIN32
// Not thread_local, whose storage MinGW frees before it runs the destructor.
Owner& owner() {
  static const DWORD slot = FlsAlloc([](void* own) { delete static_cast<Owner*>(own); });
  if (!FlsGetValue(slot)) FlsSetValue(slot, new Owner);
  return *static_cast<Owner*>(FlsGetValue(slot));
}
#else
Owner& owner() {
  thread_local Owner own;
  return own;
}
// A forked child inherits the pool but not its threads, so it makes another. Their shares in the
// old one keep it from being destroyed.
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { owner().pool.reset(); });
#endif

// Inside a team, ours or the calling program's, the cores are taken already.
bool cores_are_taken() {
#ifdef _OPENMP
  if (omp_in_parallel()) return true;
#endif
  return in_team;
}

}  // namespace

void Team::barrier() const {
  if (size > 1) meeting->wait(size);
}

Range Team::share(Index n, Index grain) const {
  const Index pieces = divide_up(n, grain);
  return {std::min(n, pieces * rank / size * grain),
          std::min(n, pieces * (rank + 1) / size * grain)};
}

void run_team(int threads, const Body& body) {
  if (threads <= 1 || cores_are_taken()) return run_member({}, body);
  std::shared_ptr<Pool>& pool = owner().pool;
  if (!pool || pool->requested() < threads) {
    if (pool) std::exchange(pool, nullptr)->stop();
    const auto larger = std::make_shared<Pool>(threads);
    larger->start();
    pool = larger;
  }
  pool->run(threads, body);
}

int available_threads(int requested) { return requested > 0 ? requested : default_threads(); }

int threads_for(int threads, double work) {
  constexpr double kWorkForOneThread = 8e6;
  return static_cast<int>(std::clamp(work / kWorkForOneThread, 1.0, static_cast<double>(threads)));
}

}  // namespace bayesmf::detail

int bayesmf::default_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  // Tools that start a process for each core, such as joblib and Dask, set this in each.
  const char* limit = std::getenv("OMP_NUM_THREADS");
  const int asked = limit ? std::atoi(limit) : 0;
  return asked > 0 ? asked : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
#endif
}
