// The little that the runtime needs from OpenMP and the system. It builds without OpenMP too.
#pragma once

#include <chrono>
#include <thread>

#ifdef _OPENMP
#  include <omp.h>
#  define MATHOPS_OPENMP _OPENMP
static inline int openmp_thread_limit() { return omp_get_max_threads(); }
#else
#  define MATHOPS_OPENMP 0
static inline int openmp_thread_limit() { return 1; }
#endif

#if defined(_LIBGOMP_OMP_LOCK_DEFINED) && !defined(_WIN32)
#  include <pthread.h>
// A forked child inherits libgomp's record of its threads but not the threads, and would wait
// for them for ever. So stop them before a fork; the next parallel region starts new ones.
static inline bool make_fork_safe() {
    return !pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}
#else
// Other runtimes have no cure that can be relied on, so a forked child must keep out of them.
static inline bool make_fork_safe() { return false; }
#endif

static inline double seconds_now() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(now).count();
}

// Spin while the wait is short, so that small jobs pay no wake-up.
static inline void wait_briefly(double seconds_waited) {
    if (seconds_waited < 2e-3) std::this_thread::yield();
    else std::this_thread::sleep_for(std::chrono::microseconds(100));
}
