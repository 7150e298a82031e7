// Runs independent jobs on several threads. Callers give each job its own output, so results never
// depend on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <future>
#include <thread>
#include <vector>

namespace tdcl {

// How many threads `items` units of work repay. `requested` 0 means one per core.
inline size_t thread_count(size_t requested, size_t items) {
  constexpr size_t kItemsPerThread = 1 << 15;
  constexpr size_t kMostUseful = 16;  // the work is bound by memory
  static const size_t cores = std::thread::hardware_concurrency();
  return std::max<size_t>(1, std::min({requested ? requested : cores, kMostUseful, items / kItemsPerThread}));
}

template <class Job>
void parallel_for(size_t jobs, size_t threads, const Job& job) {
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t i = next++; i < jobs; i = next++) job(i);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(threads, jobs); ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

// Calls job(part, begin, end) on `parts` equal ranges of [0, size), one thread each.
template <class Job>
void parallel_ranges(size_t size, size_t parts, const Job& job) {
  parallel_for(parts, parts, [&](size_t part) { job(part, size * part / parts, size * (part + 1) / parts); });
}

}  // namespace tdcl
