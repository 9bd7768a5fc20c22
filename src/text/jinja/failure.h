// How a template fails, while it is parsed or rendered.
#pragma once

#include "base/error.h"

namespace braid::jinja {

template <class... Args>
[[noreturn]] void raise(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

}  // namespace braid::jinja
