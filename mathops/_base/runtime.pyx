"""What every kernel runs on: the CPU target in use, and the parallel loop."""

import os
import re
import threading

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange

from mathops._simd.targets cimport is_supported


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()


cdef extern from "_base/threading.h" nogil:
    const int MATHOPS_OPENMP
    const bint MATHOPS_ONLY_MAIN_LEADS
    const char* MATHOPS_COMPILER
    const char* MATHOPS_VERSION
    int openmp_thread_limit()
    int openmp_bound_cores()
    int startable_team(int size, size_t stack_bytes)
    void run_on_own_threads(
        void (*work)(void*, Py_ssize_t, int) noexcept nogil,
        void* job,
        Py_ssize_t task_count,
        int threads,
    )
    bint make_fork_safe()
    double seconds_now()
    void wait_briefly(double seconds_waited)


cdef extern from "_base/shortfalls.h":  # written by meson.build
    const char* MATHOPS_VECTOR_SHORTFALL
    const char* MATHOPS_NATIVE_TARGET


VERSION = MATHOPS_VERSION.decode()
COMPILER = MATHOPS_COMPILER.decode()
OPENMP = MATHOPS_OPENMP
VECTOR_SHORTFALL = MATHOPS_VECTOR_SHORTFALL.decode()
TARGET_NAMES = (  # by Target
    "baseline", "dotprod", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_popcnt"
)

cdef double POLL_SECONDS = 0.05  # quick to a person, and rare enough that the GIL costs nothing
cdef size_t stack_bytes = _openmp_stack_bytes() if MATHOPS_OPENMP else 0
cdef Target current_target
cdef unsigned long main_thread = 0
cdef bint threads_survive_fork = make_fork_safe()
cdef bint has_used_threads = False
cdef bint must_stay_serial = False
cdef bint is_timing = False
cdef atomic[int64_t] nanoseconds_gained  # those of all threads in tasks, less those of the steps


cdef Target target() noexcept nogil:
    return current_target


def supported_targets():
    """Name the targets that this build has and this CPU can run, the fastest last."""
    native = MATHOPS_NATIVE_TARGET.decode()
    return [
        name
        for at, name in enumerate(TARGET_NAMES)
        if name.startswith(native) and is_supported(<Target><int>at)
    ]


def target_name():
    return TARGET_NAMES[<int>current_target]


def use_target(name):
    """Make later calls use the named target."""
    global current_target
    names = supported_targets()
    if name not in names:
        raise ValueError(
            f"MATHOPS_CPU_TARGET is {name!r}, but this build on this CPU "
            f"supports only {', '.join(names)}"
        )
    current_target = <Target><int>TARGET_NAMES.index(name)


def thread_limit():
    """Return OpenMP's limit, which OMP_NUM_THREADS and threadpoolctl set."""
    return 1 if must_stay_serial else openmp_thread_limit()


def bound_cores():
    """Count the cores that OMP_PROC_BIND or OMP_PLACES bind threads to; 0 if they do not."""
    return openmp_bound_cores()


def time_work(call):
    """Return the seconds that a call takes, and the sum of those that each thread works in it.

    Unlike processor time, that leaves out the spinning of a thread that waits for the others.
    """
    global is_timing
    cdef double start = seconds_now(), seconds
    nanoseconds_gained.store(0)
    is_timing = True
    try:
        _result = call()  # freed once the clock has stopped
        seconds = seconds_now() - start
    finally:
        is_timing = False
    return seconds, seconds + 1e-9 * nanoseconds_gained.load()


cdef inline void add_time(double since, int sign) noexcept nogil:
    nanoseconds_gained.fetch_add(<int64_t>(sign * 1e9 * (seconds_now() - since)))


cdef size_t _openmp_stack_bytes() except? 0:
    """Return the stack that OpenMP is told to give a thread, or 0 for the system's default."""
    setting = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    match = re.fullmatch(r"\s*(\d{1,10})\s*([BKMG]?)\s*", setting.upper())
    return int(match[1]) << 10 * "BKMG".index(match[2] or "K") if match else 0


cdef inline bint is_main_thread() noexcept nogil:
    return PyThread_get_thread_ident() == main_thread


cdef void work_on(void* job, Py_ssize_t task_count, int thread) noexcept nogil:
    (<Job>job).work(task_count, thread)


cdef class Job:
    """Numbered tasks, run on several threads without the GIL.

    A subclass defines `run`. Its results must not depend on which thread runs a
    task. A task that may take more than a few milliseconds calls `should_stop`
    as it goes. That is how Ctrl-C and progress reports get through: the calling
    thread is thread 0, and takes the GIL for a moment every `POLL_SECONDS`.
    """

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        pass

    cdef int execute(self, Py_ssize_t task_count, int threads) except -1:
        """Run the tasks, starting them in order, on as many of `threads` as can be had."""
        # Signals reach the main thread only.
        self.polls = is_main_thread() or self.report is not None
        self.next_poll = seconds_now() + POLL_SECONDS
        with nogil:
            self.lead(task_count, threads)
        if self.error is None:
            self.poll()
        if self.error is not None:
            try:
                raise self.error
            finally:
                self.error = None  # its traceback refers to this job
        if self.out_of_memory.load():
            raise MemoryError("a mathops kernel could not allocate its working memory")
        return 0

    cdef void execute_holding_gil(self, Py_ssize_t task_count, int threads) noexcept:
        """Run short tasks that read Python objects, which no other caller can change meanwhile.

        The tasks cannot fail, and must not take the GIL.
        """
        self.polls = False
        self.lead(task_count, threads)

    cdef void lead(self, Py_ssize_t task_count, int threads) noexcept nogil:
        global has_used_threads
        cdef int thread
        cdef double start = seconds_now() if is_timing else 0
        self.next_task.store(0)
        self.stopped.store(False)
        # A step of few tasks keeps the whole team, or OpenMP would end threads and start others.
        threads = 1 if must_stay_serial or task_count <= 1 else threads
        if threads > 1:
            has_used_threads = True
            threads = startable_team(threads, stack_bytes)
        if threads <= 1:
            self.work(task_count, 0)
        elif not MATHOPS_OPENMP or (MATHOPS_ONLY_MAIN_LEADS and not is_main_thread()):
            threads = <int>min(<Py_ssize_t>threads, task_count)
            run_on_own_threads(work_on, <void*>self, task_count, threads)
        else:
            for thread in prange(threads, num_threads=threads, schedule="static", chunksize=1):
                if thread < task_count:
                    self.work(task_count, thread)
        if start:
            add_time(start, -1)

    cdef void work(self, Py_ssize_t task_count, int thread) noexcept nogil:
        cdef Py_ssize_t task
        cdef double idle_since, start = seconds_now() if is_timing else 0
        self.busy_threads.fetch_add(1)
        while True:
            task = self.next_task.fetch_add(1)
            if task >= task_count or self.should_stop(thread):
                break
            self.run(task, thread)
        if start:
            add_time(start, 1)
        if self.busy_threads.fetch_sub(1) > 1 and thread == 0 and self.polls:
            # Keep listening for Ctrl-C while the others finish.
            idle_since = seconds_now()
            while self.busy_threads.load() > 0 and not self.should_stop(0):
                wait_briefly(seconds_now() - idle_since)

    cdef bint should_stop(self, int thread) noexcept nogil:
        if self.stopped.load():
            return True
        if thread == 0 and self.polls and seconds_now() >= self.next_poll:
            with gil:
                self.poll()
            self.next_poll = seconds_now() + POLL_SECONDS
        return self.stopped.load()

    cdef void stop(self) noexcept nogil:
        self.stopped.store(True)

    cdef void fail_for_memory(self) noexcept nogil:
        self.out_of_memory.store(True)
        self.stop()

    cdef void poll(self) noexcept:
        cdef int64_t done = self.units_done.load()
        try:
            PyErr_CheckSignals()
            if self.report is not None:
                self.report(done - self.units_reported)
                self.units_reported = done
        except BaseException as error:
            self.error = error
            self.stop()


cdef class RangeJob(Job):
    """A job whose tasks are equal ranges of `size` units. A subclass defines `run_range`."""

    cdef void cut(
        self, Py_ssize_t size, int threads, Py_ssize_t smallest, Py_ssize_t largest
    ) noexcept:
        """Give each thread a few tasks, of `smallest` to `largest` units."""
        self.size, self.threads = size, threads
        self.task_size = clamp(ceil_div(size, TASKS_PER_THREAD * threads), smallest, largest)
        self.task_count = ceil_div(size, self.task_size)

    cdef int run_all(self) except -1:
        return self.execute(self.task_count, self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        self.run_range(task, task * self.task_size, min((task + 1) * self.task_size, self.size))

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


def _start_process():
    """Run at import, and again in a forked child."""
    global main_thread, must_stay_serial
    main_thread = threading.main_thread().ident
    must_stay_serial = has_used_threads and not threads_survive_fork


_start_process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_process)
if not supported_targets():
    raise ImportError("mathops was built with -Dnative=true on a newer CPU. Build it again here.")
use_target(os.environ.get("MATHOPS_CPU_TARGET") or supported_targets().pop())
