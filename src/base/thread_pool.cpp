#include "base/thread_pool.h"

#include <system_error>
#include <utility>

#include "base/error.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace braid {
namespace {

// Subnormals are a hundred times slower on many processors, and a decaying state is full of them.
class FlushToZero {
 public:
  FlushToZero() { write(saved_ | kFlushBits); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { write(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = 1U << 24;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t /*mode*/) {}
#endif
  std::uint64_t saved_ = read();
};

// Waits for about a millisecond at most, which spans the gaps inside a step and between two. It soon starts to yield,
// in case the thread that it waits for needs this core.
template <class Condition>
bool spin_until(const Condition& condition) {
  constexpr int kPauses = 200, kYields = 2000;
  for (int turn = 0; turn < kPauses + kYields; ++turn) {
    if (condition()) return true;
    if (turn >= kPauses) std::this_thread::yield();
#if defined(__x86_64__)
    _mm_pause();
#endif
  }
  return false;
}

bool has_task(std::uint64_t range) { return (range & 0xffffffffU) < range >> 32; }

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::kSystem, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int count, const void* body, Call call) {
  const FlushToZero mode;
  if (count <= 1 || size() == 1) {
    for (int task = 0; task < count; ++task) call(body, task, 0);
    return;
  }

  body_ = body;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](int thread) { return (std::uint64_t{1} * count * thread + size() - 1) / size(); };
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].range.store(boundary(thread + 1) << 32 | boundary(thread), std::memory_order_release);
  }
  ++loops_begun_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  drain(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

void ThreadPool::drain(int thread) {
  int done = 0;
  for (int step = 0; step < size(); ++step) {
    std::atomic<std::uint64_t>& share = shares_[(thread + step) % size()].range;
    while (has_task(share.load(std::memory_order_relaxed))) {
      const std::uint64_t claimed = share.fetch_add(1, std::memory_order_acquire);
      if (!has_task(claimed)) break;
      ++done;
      try {
        if (!failed_.load(std::memory_order_relaxed)) call_(body_, static_cast<int>(claimed & 0xffffffffU), thread);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  const FlushToZero mode;
  for (std::uint64_t seen = 0; !stopping_; drain(thread)) {
    const auto called = [&] { return loops_begun_ != seen || stopping_; };
    if (!spin_until(called)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    seen = loops_begun_;
  }
}

}  // namespace braid
