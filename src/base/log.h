// Messages for the person who runs braid. They go to standard error, a line each.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace braid {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Lower levels are dropped. The library starts at kWarning, and the command lowers it.
void set_log_level(LogLevel level);
bool is_logged(LogLevel level);
void log_line(LogLevel level, std::string_view message);

// While one lives, its thread logs nothing: for a trial of work that is done again.
class QuietScope {
 public:
  QuietScope();
  QuietScope(const QuietScope&) = delete;
  QuietScope& operator=(const QuietScope&) = delete;
  ~QuietScope();
};

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  log_line(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace braid
