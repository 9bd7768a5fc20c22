#include "cli/chat/keyboard.h"

#include <editline/readline.h>
#include <langinfo.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"

namespace braid::cli {
namespace {

constexpr std::string_view kFence = R"(""")";

// A signal handler can reach nothing but globals.
std::atomic<bool> was_interrupted = false;
pthread_t reader;

// The signal must reach the thread that reads, to end its wait.
void on_interrupt(int signal) {
  if (pthread_equal(pthread_self(), reader) == 0)
    pthread_kill(reader, signal);
  else
    was_interrupted = true;
}

}  // namespace

Keyboard::Keyboard() : is_terminal_(isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1) {
  if (!is_terminal_) return;
  // In the C locale, libedit drops all that is not ASCII.
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
  reader = pthread_self();
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
  rl_inhibit_completion = 1;
}

bool Keyboard::take_interrupt() { return was_interrupted.exchange(false); }

std::optional<std::string> Keyboard::read_line(const char* prompt) {
  if (!is_terminal_) {
    std::string line;
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.ends_with('\r')) line.pop_back();
    return repair_utf8(std::exchange(is_first_line_, false) ? without_bom(line) : line);
  }
  const std::unique_ptr<char, decltype(&std::free)> line(readline(prompt), std::free);
  if (!line) {
    std::puts("");
    return std::nullopt;
  }
  if (!is_blank(line.get())) add_history(line.get());
  return repair_utf8(line.get());
}

std::optional<std::string> Keyboard::read_message() {
  std::string message;
  bool is_fenced = false;
  take_interrupt();
  while (const std::optional<std::string> line = read_line(message.empty() && !is_fenced ? "> " : ". ")) {
    if (trimmed(*line) == kFence) {
      if (std::exchange(is_fenced, true)) return message.substr(0, message.size() - 1);
      continue;
    }
    const bool is_continued = !is_fenced && line->ends_with('\\');
    message += line->substr(0, line->size() - (is_continued ? 1 : 0));
    if (!is_fenced && !is_continued) return message;
    message += '\n';
  }
  if (take_interrupt()) return "";
  return message.empty() ? std::nullopt : std::optional(message);
}

}  // namespace braid::cli
