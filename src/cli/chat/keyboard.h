// Reads the user's messages: from a terminal with line editing and history, or else a line at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/chat/line_editor.h"

namespace braid::cli {

class Keyboard {
 public:
  Keyboard();

  bool is_terminal() const { return editor_ != nullptr; }
  // Empty at the end of the input. Ctrl-C drops what has been typed.
  std::optional<std::string> read_message();

 private:
  std::optional<std::string> read_line(const char* prompt);

  std::unique_ptr<LineEditor> editor_;
  bool is_first_line_ = true;
};

}  // namespace braid::cli
