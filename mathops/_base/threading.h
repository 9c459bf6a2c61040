// The little that the runtime needs from OpenMP and the system. It builds without OpenMP too.
#pragma once

#include <algorithm>
#include <chrono>
#include <climits>
#include <thread>

#ifdef _OPENMP
#  include <omp.h>
#  define MATHOPS_OPENMP _OPENMP
static inline int openmp_thread_limit() { return omp_get_max_threads(); }
#else
#  include <cstdlib>

#  include "team.h"
#  define MATHOPS_OPENMP 0
// Job schedulers and joblib set this variable for every library.
static inline int openmp_thread_limit() {
    const char* setting = std::getenv("OMP_NUM_THREADS");
    const long limit = setting ? std::strtol(setting, nullptr, 10) : 0;
    return 0 < limit && limit < INT_MAX ? int(limit) : INT_MAX;
}
#endif

// Count the cores that OpenMP binds its threads to, or return 0 if it binds none.
static inline int openmp_bound_cores() {
#if MATHOPS_OPENMP >= 201511  // places came with OpenMP 4.5
    if (omp_get_proc_bind() == omp_proc_bind_false) return 0;
    constexpr int beside_the_caller = 2;  // omp_proc_bind_master, which 5.1 renamed
    if (omp_get_proc_bind() == beside_the_caller) return omp_get_place_num_procs(0);
    int cores = 0;
    for (int place = 0; place < omp_get_num_places(); ++place) {
        cores += omp_get_place_num_procs(place);
    }
    return std::min(cores, omp_get_num_procs());
#else
    return 0;
#endif
}

#ifndef _WIN32
#  include <pthread.h>
#  include <sys/resource.h>

#  include <mutex>
#  include <new>

// OpenMP keeps the threads of each caller's last team, and starts more for a larger one.
static thread_local int kept_threads = 0, most_started_threads = 0;

static inline bool is_memory_limited() {
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit limit;
        if (!getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY) return true;
    }
    return false;
}

// Start up to `wanted` threads at once, end them again, and return how many there were.
static inline int try_threads(int wanted, size_t stack_bytes) {
    pthread_t* threads = new (std::nothrow) pthread_t[wanted];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    const auto wait = [](void* gate) -> void* {
        std::lock_guard<std::mutex> passed(*static_cast<std::mutex*>(gate));
        return nullptr;
    };
    std::mutex gate;
    gate.lock();
    int count = 0;
    for (; threads && count < wanted; ++count) {
        if (pthread_create(&threads[count], &attributes, wait, &gate)) break;
    }
    gate.unlock();
    for (int i = 0; i < count; ++i) pthread_join(threads[i], nullptr);
    pthread_attr_destroy(&attributes);
    delete[] threads;
    return count;
}

// OpenMP ends the process if it cannot start a thread. So try first, and return the size of a
// team that takes at most half of the room there is: the work needs memory too.
static inline int startable_team(int size, size_t stack_bytes) {
    int others = size - 1;
    if (others > kept_threads && (others > most_started_threads || is_memory_limited())) {
        others = (kept_threads + try_threads(2 * others - kept_threads, stack_bytes)) / 2;
    }
    if (others) kept_threads = others;
    most_started_threads = std::max(most_started_threads, others);
    return others + 1;
}
#else
static inline int startable_team(int size, size_t) { return size; }
#endif

#if defined(_LIBGOMP_OMP_LOCK_DEFINED) && !defined(_WIN32)
// A forked child inherits libgomp's record of its threads but not the threads, and would wait
// for them for ever. So stop them before a fork; the next parallel region starts new ones.
static inline bool make_fork_safe() {
    const auto stop_threads = [] {
        omp_pause_resource_all(omp_pause_soft);
        kept_threads = most_started_threads = 0;
    };
    return !pthread_atfork(stop_threads, nullptr, nullptr);
}
#elif !defined(_OPENMP) && !defined(_WIN32)
static inline bool make_fork_safe() {
    const auto stop_threads = [] {
        Team::before_fork();
        kept_threads = most_started_threads = 0;
    };
    return !pthread_atfork(stop_threads, nullptr, Team::after_fork_in_child);
}
#else
// Other runtimes have no cure that can be relied on, so a forked child must keep out of them.
static inline bool make_fork_safe() { return false; }
#endif

#if defined(_LIBGOMP_OMP_LOCK_DEFINED) && defined(_WIN32)
#  include <vector>

// Under MinGW, a thread that has led a team of libgomp's cannot end cleanly: its team is left
// running, and the process may crash. So callers other than the main thread start their own.
#  define MATHOPS_ONLY_MAIN_LEADS 1
template <class Work, class Job, class Count>
static inline void run_on_own_threads(Work work, Job job, Count task_count, int threads) {
    std::vector<std::thread> others;
    try {
        for (int thread = 1; thread < threads; ++thread) {
            others.emplace_back(work, job, task_count, thread);
        }
    } catch (const std::exception&) {
        // Those that did start take all the tasks.
    }
    work(job, task_count, 0);
    for (std::thread& other : others) other.join();
}
#else
#  define MATHOPS_ONLY_MAIN_LEADS 0
template <class Work, class Job, class Count>
static inline void run_on_own_threads(Work work, Job job, Count task_count, int threads) {
#  ifndef _OPENMP
    const auto run = [&](int thread) { work(job, task_count, thread); };
    Team::run(std::cref(run), threads);
#  endif
}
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
