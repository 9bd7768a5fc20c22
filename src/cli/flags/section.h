// Reads the values of flags, with messages that name the flag.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <functional>
#include <limits>

#include "base/error.h"

namespace braid::cli {

using Reader = std::function<void(const std::string&)>;
using Words = std::vector<std::string>;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

// CLI11's own conversions read "010" as 8 and "" as 0.
template <class Number>
Number parse_number(std::string_view text, Number low = std::numeric_limits<Number>::lowest(),
                    Number high = std::numeric_limits<Number>::max()) {
  Number value{};
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && rest == text.data() + text.size() && value >= low && value <= high) return value;
  if (std::is_floating_point_v<Number> && low == std::numeric_limits<Number>::lowest())
    refuse("expected a number, found '{}'", printable(text));
  if (std::is_floating_point_v<Number>)
    refuse("expected a number from {} to {}, found '{}'", low, high, printable(text));
  if (std::is_signed_v<Number> && low == std::numeric_limits<Number>::lowest()) {
    refuse("expected a whole number, found '{}'", printable(text));
  }
  refuse("expected a whole number from {} to {}, found '{}'", low, high, printable(text));
}

template <class Number, class Target, class... Bounds>
Reader number(Target& target, Bounds... bounds) {
  return [&target, bounds...](const std::string& text) { target = parse_number<Number>(text, bounds...); };
}

template <class Target>
Reader name(Target& target) {
  return [&target](const std::string& text) {
    if (text.empty()) refuse("expected a name, found an empty one");
    target = text;
  };
}

template <class Value>
Value choose(std::string_view text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [choice, value] : choices) {
    if (choice == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", choice);
  }
  refuse("expected one of {}, found '{}'", names, printable(text));
}

// Options under one heading of --help. An empty heading hides them.
struct Section {
  CLI::App& app;
  std::string heading;

  // `read` gets each value as it was typed, in order, so the last one wins unless it keeps them all.
  void option(const std::string& names, const char* value_name, const std::string& help, Reader read) const {
    const auto read_all = [flag = names.substr(0, names.find(',')), read = std::move(read)](const Words& values) {
      try {
        std::ranges::for_each(values, read);
      } catch (const Error& error) {
        refuse("{}: {}", flag, error.what());
      }
      return true;
    };
    CLI::Option* added = app.add_option(names, CLI::callback_t(read_all), help)->type_name(value_name)->group(heading);
    if (added->nonpositional()) added->take_all();
  }

  void flag(const std::string& names, const std::string& help, bool& target) const {
    app.add_flag_callback(names, [&target] { target = true; }, help)->group(heading);
  }

  // As transformers' flags do, it has a --no- form.
  void toggle(const std::string& word, const std::string& help, bool& target) const {
    app.add_flag(fmt::format("--{0},!--no-{0}", word), target, help)->group(heading);
  }
};

}  // namespace braid::cli
