// Two ways to stop: `fail` for bad input, which the caller survives, and BRAID_CHECK for a broken invariant.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "braid/error.h"

namespace braid {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

// Refuses one field of a request. The message starts with the field's name: "'top_p' must be ...".
template <class... Args>
[[noreturn]] void fail_field(std::string_view field, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::kInvalidArgument,
              fmt::format("'{}' {}", field, fmt::format(format, std::forward<Args>(args)...)), std::string(field));
}

// Somebody else's text, made fit for a message or a log line: valid UTF-8, on one line, and cut after `max_bytes`.
std::string printable(std::string_view text, std::size_t max_bytes = 120);

// The system's words for an errno value.
std::string errno_text(int code);

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace braid

#define BRAID_CHECK(condition) ((condition) ? void() : ::braid::check_failed(#condition, __FILE__, __LINE__))
