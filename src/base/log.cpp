#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/background_log.h"

namespace braid {
namespace {

spdlog::level::level_enum translate(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

// Our own logger, so that a program which uses spdlog itself keeps its settings.
spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("braid", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%H:%M:%S %^%l%$: %v");
    made.set_level(spdlog::level::warn);
    return made;
  }();
  return instance;
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

class Backlog {
 public:
  void add(std::optional<LogLevel> level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    try {
      if (bytes_ < kMaxLogBacklogBytes) {
        lines_.push_back({spdlog::log_clock::now(), level, std::string(message)});
        bytes_ += sizeof(Line) + message.size();
        return has_changed_.notify_all();
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is dropped like any other
    }
    ++(lines_.empty() ? dropped_lines_ : lines_.back().dropped_after);
  }

  void flush() {
    std::unique_lock lock(mutex_);
    has_changed_.wait_for(lock, std::chrono::seconds(1), [this] { return lines_.empty(); });
  }

  // A line stays in the queue until it has been written.
  void write_forever() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_changed_.wait(lock, [this] { return !lines_.empty(); });
      Line& line = lines_.front();
      lock.unlock();
      if (line.level) {
        logger().log(line.time, {}, translate(*line.level), line.text);
      } else {
        print(line.text);
      }
      lock.lock();
      while (const std::size_t dropped = std::exchange(line.dropped_after, 0) + std::exchange(dropped_lines_, 0)) {
        lock.unlock();
        logger().warn("{} lines of this log were dropped, since standard error took none", dropped);
        lock.lock();
      }
      bytes_ -= sizeof(Line) + line.text.size();
      lines_.pop_front();
      has_changed_.notify_all();
    }
  }

 private:
  struct Line {
    spdlog::log_clock::time_point time;
    std::optional<LogLevel> level;  // none for plain text
    std::string text;
    std::size_t dropped_after = 0;
  };

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::deque<Line> lines_;
  std::size_t bytes_ = 0;
  std::size_t dropped_lines_ = 0;  // while no line waited
};

// Its thread may be stuck in a write when the process ends, so it is never destroyed.
std::atomic<Backlog*> backlog = nullptr;

thread_local int quiet_scopes = 0;

}  // namespace

void log_in_background() {
  auto made = std::make_unique<Backlog>();
  std::thread(&Backlog::write_forever, made.get()).detach();
  backlog = made.release();
}

void flush_log() {
  if (Backlog* const lines = backlog) lines->flush();
}

void print_beside_log(std::string_view text) {
  if (Backlog* const lines = backlog) return lines->add(std::nullopt, text);
  print(text);
}

void set_log_level(LogLevel level) { logger().set_level(translate(level)); }

QuietScope::QuietScope() { ++quiet_scopes; }
QuietScope::~QuietScope() { --quiet_scopes; }

bool is_logged(LogLevel level) { return quiet_scopes == 0 && logger().should_log(translate(level)); }

void log_line(LogLevel level, std::string_view message) {
  if (!is_logged(level)) return;
  if (Backlog* const lines = backlog) return lines->add(level, message);
  logger().log(translate(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace braid
