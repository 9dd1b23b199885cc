// OpenMP makes the threads, and says how many there are and where they run. But we implement the
// waiting ourselves. OpenMP's runtimes spin for milliseconds at barriers and between parallel
// regions, which takes the core from the very thread that is waited for when processes share cores,
// and a library cannot turn that off. So the workers stay in one long region, where they yield and
// then sleep.
#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif
#endif
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace bayesmf::detail {
namespace {

using Body = std::function<void(const Team&)>;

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

// Factors and noise components that are vanishing pass through the subnormal numbers, which are
// slow on x86.
struct FlushSubnormals {
#ifdef __SSE2__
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

#ifdef _OPENMP
namespace {

// The workers of one calling thread. The caller is rank 0 of each team. A sleeping host thread
// takes its place as rank 0 of the OpenMP region, so that the caller is free between teams.
class Pool {
 public:
  explicit Pool(int threads) : starts_(threads), host_([this] { host(); }) { ready_.wait_past(0); }

  ~Pool() {
    body_ = nullptr;
    for (Signal& start : starts_) start.raise();
    host_.join();
  }

  int requested() const { return static_cast<int>(starts_.size()); }
  bool busy() const { return body_ != nullptr; }

  void run(int threads, const Body& body) {
    body_ = &body;
    size_ = std::min(threads, granted_);
    for (int rank = 1; rank < size_; ++rank) starts_[rank].raise();
    take_part(0);
    body_ = nullptr;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void host() {
#pragma omp parallel num_threads(requested())
    {
      const int rank = omp_get_thread_num();
      if (rank == 0) {
        granted_ = omp_get_num_threads();
        ready_.raise();
      }
      for (unsigned seen = 0; starts_[rank].wait_past(seen), body_; ++seen) take_part(rank);
    }
  }

  void take_part(int rank) {
    const Team team{rank, size_, &barrier_};
    try {
      run_member(team, *body_);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    team.barrier();
  }

  const Body* body_ = nullptr;  // a worker that is started without one leaves
  int size_ = 1, granted_ = 1;
  std::exception_ptr failure_;
  std::mutex mutex_;
  Barrier barrier_;
  Signal ready_;
  std::vector<Signal> starts_;
  std::thread host_;
};

#ifdef _WIN32
// Windows would deadlock on joining a thread while another ends, so a pool is never destroyed.
thread_local std::unique_ptr<Pool>& pool = *new std::unique_ptr<Pool>;
#else
thread_local std::unique_ptr<Pool> pool;
// A forked child inherits the pool but not its threads, so it abandons it and makes another.
[[maybe_unused]] const int kAtFork =
    pthread_atfork(nullptr, nullptr, [] { static_cast<void>(pool.release()); });
#endif

}  // namespace
#endif

void Team::barrier() const {
  if (size > 1) meeting->wait(size);
}

Range Team::share(Index n, Index grain) const {
  const Index pieces = divide_up(n, grain);
  return {std::min(n, pieces * rank / size * grain),
          std::min(n, pieces * (rank + 1) / size * grain)};
}

void run_team([[maybe_unused]] int threads, const Body& body) {
#ifdef _OPENMP
  // Inside a team, ours or the calling program's, the cores are taken already.
  if (threads > 1 && !omp_in_parallel() && !(pool && pool->busy())) {
    if (!pool || pool->requested() < threads) {
      pool.reset();
      pool = std::make_unique<Pool>(threads);
    }
    return pool->run(threads, body);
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
