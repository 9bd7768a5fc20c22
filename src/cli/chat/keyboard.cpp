#include "cli/chat/keyboard.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"

namespace braid::cli {

Keyboard::Keyboard() {
  if (isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1) editor_ = std::make_unique<LineEditor>();
}

std::optional<std::string> Keyboard::read_line(const char* prompt) {
  if (editor_) return editor_->read_line(prompt);
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return repair_utf8(std::exchange(is_first_line_, false) ? without_bom(line) : line);
}

std::optional<std::string> Keyboard::read_message() {
  std::string message;
  bool is_fenced = false;
  LineEditor::take_interrupt();
  while (const std::optional<std::string> line = read_line(message.empty() && !is_fenced ? "> " : ". ")) {
    const bool is_pasted = editor_ && editor_->is_pasting();
    if (!is_pasted && trimmed(*line) == R"(""")") {
      if (std::exchange(is_fenced, true)) return message.substr(0, message.size() - 1);
      continue;
    }
    const bool is_continued = !is_fenced && !is_pasted && line->ends_with('\\');
    message += line->substr(0, line->size() - (is_continued ? 1 : 0));
    if (!is_fenced && !is_pasted && !is_continued) return message;
    message += '\n';
  }
  if (LineEditor::take_interrupt()) return "";
  return message.empty() ? std::nullopt : std::optional(message);
}

}  // namespace braid::cli
