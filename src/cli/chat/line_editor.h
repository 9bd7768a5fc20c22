// Line editing and history on a terminal, with libedit.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace braid::cli {

// From its making on, Ctrl-C only sets a flag.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  // Empty after Ctrl-D or Ctrl-C.
  std::optional<std::string> read_line(const char* prompt);
  // Whether the last line ended inside pasted text.
  bool is_pasting() const;
  // Whether Ctrl-C was pressed since the last call.
  static bool take_interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace braid::cli
