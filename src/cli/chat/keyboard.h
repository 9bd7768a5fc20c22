// Reads the user's messages: from a terminal with line editing and history, or else a line at a time.
#pragma once

#include <optional>
#include <string>

namespace braid::cli {

// There is one at most. On a terminal, it turns Ctrl-C into a flag.
class Keyboard {
 public:
  Keyboard();

  bool is_terminal() const { return is_terminal_; }
  // Empty at the end of the input. Ctrl-C drops what has been typed.
  std::optional<std::string> read_message();
  // Whether Ctrl-C was pressed since the last call.
  static bool take_interrupt();

 private:
  std::optional<std::string> read_line(const char* prompt);

  bool is_terminal_;
  bool is_first_line_ = true;
};

}  // namespace braid::cli
