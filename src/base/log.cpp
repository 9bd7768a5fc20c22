#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <memory>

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

}  // namespace

void set_log_level(LogLevel level) { logger().set_level(translate(level)); }

bool is_logged(LogLevel level) { return logger().should_log(translate(level)); }

void log_line(LogLevel level, std::string_view message) {
  logger().log(translate(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace braid
