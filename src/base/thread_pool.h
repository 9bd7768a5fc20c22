// A fixed set of threads for the loops of one step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace braid {

// Every task runs with subnormal floats flushed to zero, whichever thread takes it.
class ThreadPool {
 public:
  // The thread that calls for_each() is one of `threads`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, thread) for each task in [0, count), and returns when all are done. Each thread walks its own run
  // of consecutive tasks, so that it reads memory in order, and then helps the others. A thread that the system has
  // not woken yet delays nobody. If tasks throw, one exception comes out and the tasks not yet begun are skipped.
  template <class Body>
  void for_each(int count, const Body& body) {
    run(count, &body,
        [](const void* erased, int task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  // The end of a run in the high half, and its next task in the low half, so that one addition claims a task.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> range{0};
  };

  void run(int count, const void* body, Call call);
  void drain(int thread);
  void work(int thread);
  void stop();

  std::vector<Share> shares_;
  // Read only by a thread that holds a task, which keeps the loop from ending.
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr error_;

  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<std::uint64_t> loops_begun_{0};
  std::atomic<bool> failed_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace braid
