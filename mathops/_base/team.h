// Threads of mathops' own, for a build without OpenMP. They wait between jobs, as OpenMP's do.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

// Each serves one caller at a time. Teams are never freed, so no thread need be joined at exit.
class Team {
   public:
    // Call `work` with 0, and with the numbers below `threads` on as many others as can start.
    static void run(const std::function<void(int)>& work, int threads) {
        Team* team = borrow();
        if (!team) return work(0);
        team->start(work, threads);
        work(0);
        team->wait(team->is_done, [&] { return team->busy == 0; });
        team->is_borrowed = false;
    }

    // A child process would have the teams but not their threads.
    static void before_fork() {
        for (Team* team = first; team; team = team->next) {
            if (team->is_borrowed.exchange(true)) continue;
            team->announce(nullptr, 0);
            for (std::thread& member : team->members) member.join();
            team->members.clear();
            team->is_borrowed = false;
        }
    }

    static void after_fork_in_child() { first = nullptr; }

   private:
    static constexpr auto kSpin = std::chrono::microseconds(200);  // a job's steps follow sooner

    static inline std::atomic<Team*> first{nullptr};
    Team* next = nullptr;
    std::atomic<bool> is_borrowed{true};
    std::vector<std::thread> members;  // thread 1 and up

    std::mutex mutex;  // for all that follows
    std::condition_variable has_work, is_done;
    const std::function<void(int)>* work = nullptr;  // null tells the members to end
    int wanted = 0;
    std::atomic<int> busy{0};
    std::atomic<unsigned> round{0};

    static Team* borrow() {
        for (Team* team = first; team; team = team->next) {
            if (!team->is_borrowed.exchange(true)) return team;
        }
        Team* team = new (std::nothrow) Team;
        while (team && !first.compare_exchange_weak(team->next, team)) continue;
        return team;
    }

    void start(const std::function<void(int)>& job, int threads) {
        try {
            for (int thread = int(members.size()) + 1; thread < threads; ++thread) {
                members.emplace_back(&Team::serve, this, thread, round.load());
            }
        } catch (const std::exception&) {
            // Those that did start take all the tasks.
        }
        announce(&job, std::min(threads - 1, int(members.size())));
    }

    void announce(const std::function<void(int)>* job, int count) {
        std::lock_guard<std::mutex> held(mutex);
        work = job;
        busy = wanted = count;
        ++round;
        has_work.notify_all();
    }

    void serve(int thread, unsigned seen) {
        while (true) {
            std::unique_lock<std::mutex> held = wait(has_work, [&] { return round != seen; });
            seen = round;
            if (!work) return;
            if (thread > wanted) continue;
            held.unlock();
            (*work)(thread);
            held.lock();
            if (--busy == 0) is_done.notify_one();
        }
    }

    template <class Condition>
    std::unique_lock<std::mutex> wait(std::condition_variable& signal, Condition is_met) {
        const auto deadline = std::chrono::steady_clock::now() + kSpin;
        while (!is_met() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
        std::unique_lock<std::mutex> held(mutex);
        signal.wait(held, is_met);
        return held;
    }
};
